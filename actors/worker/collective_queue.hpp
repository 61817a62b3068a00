#pragma once

#include "actors/worker/events.hpp"

namespace troupe::actors {

/// The device thread's end of one generation's communicator: what it has asked the aggregator for, and what it will do
/// once that is done. It never waits itself, so a Halt always finds it free.
class CollectiveQueue {
 public:
  CollectiveQueue(Generation generation, Address<Communicate> aggregator)
      : generation_(generation), aggregator_(std::move(aggregator)) {}

  void add(Communicate order) {
    order.generation = generation_;
    unfinished_ += order.reports ? 1 : 0;
    aggregator_.send(std::move(order));
  }

  /// `next` is due once no more than so many orders that report are unfinished.
  void then(std::function<void()> next, int may_remain = 0) {
    next_ = std::move(next);
    may_remain_ = may_remain;
  }

  void note_finished() { --unfinished_; }
  bool waits() const { return next_ != nullptr; }

  /// Runs what is due, and says whether anything was.
  bool go_on() {
    if (!waits() || unfinished_ > may_remain_) return false;
    std::exchange(next_, nullptr)();
    return true;
  }

 private:
  Generation generation_;
  Address<Communicate> aggregator_;
  int unfinished_ = 0;
  int may_remain_ = 0;
  std::function<void()> next_;
};

}  // namespace troupe::actors
