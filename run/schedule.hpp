#pragma once

#include "troupe/train/workload.hpp"

namespace troupe::run {

/// What a job does besides training, and when: a pure function of the job and the size of its data.
class RunSchedule {
 public:
  RunSchedule(const Job& job, const Outline& outline);

  const Timeline& timeline() const { return timeline_; }
  Step last_step() const { return timeline_.last_step(); }

  bool evaluates_at(Step step) const;
  bool saves_at(Step step) const;  ///< By the count of steps; saving by the clock is not the schedule's business.

  /// The first later step with an evaluation, or else the last.
  Step next_evaluation(Step after) const;

  /// The first later step after which the workers must wait for orders.
  Step next_pause(Step after) const;

  /// The validation set is cut into portions, each tallied by one worker and added in order. They do not depend on the
  /// workers, so neither does the rounding.
  std::int64_t portions() const;

  /// The samples of each micro-batch of a portion.
  std::vector<Range> micro_batches_of(std::int64_t portion) const;

  /// How many micro-batches a range of portions has. Those beyond the last have none.
  std::int64_t micro_batches_in(Range range) const;

 private:
  std::int64_t valid_micro_batches() const;
  Step next_multiple(Step after, std::int64_t period) const;

  Timeline timeline_;
  std::int64_t valid_samples_;
  std::int64_t micro_batch_;
  std::int64_t evaluate_every_;    ///< 0 for never.
  std::int64_t evaluation_cycle_;  ///< The count starts again after this many steps, which end with an evaluation.
  std::int64_t save_every_;        ///< 0 for never.
};

/// Part number `index` of `count` things cut into `parts` runs that are as even as can be, the longer ones first.
Range even_part(std::int64_t count, std::int64_t parts, std::int64_t index);

}  // namespace troupe::run
