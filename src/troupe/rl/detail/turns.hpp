#pragma once

#include <algorithm>

#include "troupe/core/range.hpp"
#include "troupe/core/step.hpp"
#include "troupe/rl/algorithm.hpp"

namespace troupe::detail {

/// Which steps begin with acting, and for how long. A *turn* is a rollout with the steps that learn from it. *Time*
/// counts the steps that each environment has taken. Both count from 0.
struct Turns {
  rl::Schedule schedule;
  std::int64_t batch = 0;
  std::int64_t group = 0;  ///< How many environments act as one batch.

  std::int64_t groups() const { return (schedule.environments + group - 1) / group; }

  /// A simulator may be large, so evaluation takes no more of them than a group, or than make a small batch.
  std::int64_t evaluated_at_once() const { return std::max<std::int64_t>(group, 16); }

  /// The environments of some groups.
  Range environments(Range groups) const {
    return {std::min(groups.begin * group, schedule.environments), std::min(groups.end * group, schedule.environments)};
  }

  std::int64_t steps_an_epoch() const { return schedule.environments * schedule.rollout / batch; }
  std::int64_t steps_a_turn() const {
    return schedule.is_on_policy() ? schedule.epochs * steps_an_epoch() : schedule.updates;
  }
  std::int64_t turn_of(Step step) const { return (step.number - 1) / steps_a_turn(); }
  bool begins_turn(Step step) const { return (step.number - 1) % steps_a_turn() == 0; }

  /// The warm-up makes the first turn longer, and all its actions are random.
  bool is_warmup(std::int64_t turn) const { return turn == 0 && !schedule.is_on_policy() && schedule.warmup > 0; }

  Range time_of(std::int64_t turn) const {
    const std::int64_t warmup =
        is_warmup(0) ? (schedule.warmup + schedule.environments - 1) / schedule.environments : 0;
    const std::int64_t end = std::max(warmup, schedule.rollout) + (turn * schedule.rollout);
    return {turn == 0 ? 0 : end - schedule.rollout, end};
  }

  /// Transitions are numbered by their time, and then by their environment.
  Range transitions_of(std::int64_t turn) const {
    return {time_of(turn).begin * schedule.environments, time_of(turn).end * schedule.environments};
  }

  /// How many transitions are kept.
  std::int64_t capacity() const { return schedule.is_on_policy() ? transitions_of(0).size() : schedule.buffer; }
};

}  // namespace troupe::detail
