#pragma once

#include "actors/worker/events.hpp"
#include "collective/sum_tree.hpp"

namespace troupe::actors {

/// One worker's part of the steps assigned in one generation, and how it is run on a replica: which micro-batches, into
/// which buffers, and what to load ahead.
class ShareOfSteps {
 public:
  struct Options {
    Generation generation;
    Step start;  ///< The last step that is done.
    int rank = 0;
    int size = 1;
    bool exact = false;
    bool rounds = false;  ///< Gradients travel as bf16.
    Slices scatter;       ///< If set, each rank gets only the sum of its slice.
  };

  ShareOfSteps(const Timeline& timeline, Address<Reduce> aggregator, Options options);

  bool scatters() const { return options_.scatter != nullptr; }

  /// For the steps after `done`.
  void reassign(Assignment assignment, Step done);

  /// The step's next micro-batch, unless this worker was assigned none.
  std::optional<std::int64_t> next(Step step) const;

  /// Runs the step's next micro-batch, and says whether it was the last. The gradient is then in buffer 0 if this
  /// worker is alone, and else on its way to the aggregator, bucket by bucket.
  bool compute_next(Replica& replica, Step step, Step last_assigned);

  /// Runs the step's micro-batches again one by one, to find the first of ours that is not finite.
  std::optional<std::int64_t> find_culprit(Replica& replica, Step step) const;

 private:
  const std::shared_ptr<const Assignment>& assignment_of(Step step) const;
  Range run_of(Step step) const { return assignment_of(step)->runs.at(options_.rank); }
  void prefetch(Replica& replica, Step last_assigned);
  void reduce(Replica& replica, Step step, int bucket, Fence complete) const;

  const Timeline& timeline_;
  Address<Reduce> aggregator_;
  Options options_;
  std::shared_ptr<const Assignment> usual_;
  std::shared_ptr<const Assignment> at_end_of_epoch_;
  std::int64_t done_ = 0;  ///< Micro-batches of the open step.
  std::vector<collective::Fold> folds_;
  Step hinting_;             ///< The step that prefetching has got to,
  std::int64_t hinted_ = 0;  ///< how many of its micro-batches,
  int hints_ahead_ = 0;      ///< and how many in all have yet to run.
};

/// How many gradient buffers a replica needs.
int buffers_needed(const Timeline& timeline, bool exact);

}  // namespace troupe::actors
