#pragma once

#include <mutex>
#include <utility>

#include "actors/messages.hpp"

namespace troupe::actors {

/// What a worker's next heartbeat will say. It is shared and not sent, because the device's thread may be stuck, and
/// because a message for each micro-batch would wake another thread thousands of times a second.
class Pulse {
 public:
  void set_working(bool working) {
    const std::scoped_lock lock(mutex_);
    next_.working = working;
    ++next_.progress;
  }

  void note_progress() {
    const std::scoped_lock lock(mutex_);
    ++next_.progress;
  }

  void spend(Duration PhaseTimes::* phase, Duration time) {
    const std::scoped_lock lock(mutex_);
    next_.spent.*phase += time;
  }

  Heartbeat take() {
    const std::scoped_lock lock(mutex_);
    return {next_.working, next_.progress, std::exchange(next_.spent, {})};
  }

 private:
  std::mutex mutex_;
  Heartbeat next_;
};

}  // namespace troupe::actors
