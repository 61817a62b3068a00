#include "actors/runtime/simulated/schedule.hpp"

#include "troupe/core/detail/hash.hpp"

namespace troupe::actors::simulated {

bool Schedule::run_until(const std::function<bool()>& done, Duration limit) {
  const Time end = now_ + limit;
  while (!done()) {
    if (events_.empty() || events_.begin()->first > end) {
      now_ = end;
      return false;
    }
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  return true;
}

void Schedule::run_for(Duration time) {
  run_until([] { return false; }, time);
}

void Schedule::clear() {
  while (!events_.empty()) events_.extract(events_.begin());  // One by one, since a destructor may add another.
}

std::uint64_t Schedule::pick(std::uint64_t count) { return detail::derive(seed_, draws_++) % count; }

Duration Schedule::jitter(Duration usual) {
  const Duration delay = up_to(2 * usual);
  return one_in(50) ? delay + up_to(std::min<Duration>(100 * usual, std::chrono::milliseconds(10))) : delay;
}

}  // namespace troupe::actors::simulated
