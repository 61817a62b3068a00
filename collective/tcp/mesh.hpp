#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "collective/tcp/schedule.hpp"
#include "collective/tcp/switchboard.hpp"

namespace troupe::collective::tcp {

/// One rank's links to its group, with a thread that moves data over them. A link is made when it is first needed, so
/// most ranks have about log2(size). But for `post` and `join`, all is called on that thread.
class Mesh {
 public:
  virtual ~Mesh() = default;

  virtual void post(std::function<void()> task) = 0;

  /// Carries out one schedule at a time. After a failure it touches no memory again, but leaves its links open: closing
  /// them would make healthy peers blame one another.
  virtual void run(Schedule schedule, std::optional<std::chrono::milliseconds> deadline,
                   Communicator::Completion done) = 0;

  /// Ends all links. It touches no memory again, and does not report the schedule that was running.
  virtual void close() = 0;

  /// Waits for what has been posted, which must include `close`, and ends the thread. Call it before the destructor.
  virtual void join() = 0;
};

std::unique_ptr<Mesh> make_mesh(Switchboard& switchboard, const Group& group);

}  // namespace troupe::collective::tcp
