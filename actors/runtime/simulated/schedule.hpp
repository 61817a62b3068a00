#pragma once

#include <map>

#include "actors/runtime/environment.hpp"

namespace troupe::actors::simulated {

/// A simulation's clock, its future events, and its only source of chance.
class Schedule {
 public:
  explicit Schedule(std::uint64_t seed) : seed_(seed) {}

  Time now() const { return now_; }
  void after(Duration delay, std::function<void()> event) { events_.emplace(now_ + delay, std::move(event)); }

  /// Runs events until `done`, and says whether that came before the time was up.
  bool run_until(const std::function<bool()>& done, Duration limit);
  void run_for(Duration time);
  void clear();

  /// A number from 0 to `count` - 1.
  std::uint64_t pick(std::uint64_t count);
  bool one_in(std::uint64_t count) { return pick(count) == 0; }
  Duration up_to(Duration most) { return Duration(pick(most.count() + 1)); }

  /// About `usual`, and now and then a hundred times as long, but never by more than a few milliseconds.
  Duration jitter(Duration usual);

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  Time now_{std::chrono::hours(1)};
  std::multimap<Time, std::function<void()>> events_;
};

}  // namespace troupe::actors::simulated
