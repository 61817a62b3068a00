#pragma once

#include "actors/worker/collective_queue.hpp"
#include "actors/worker/exchanges.hpp"
#include "actors/worker/local_state.hpp"

namespace troupe::actors {

/// One worker's part of the steps assigned in one generation, and how it is run on a replica: which micro-batches, into
/// which buffers, what to load ahead, and what goes to whom.
class ShareOfSteps {
 public:
  /// Of a worker that has its shards.
  ShareOfSteps(const Timeline& timeline, const Job::Train& train, const Form& form, LocalState& state,
               CollectiveQueue& queue);

  /// Whether micro-batches are taken in rounds, as passes.
  bool in_rounds() const { return train_.sharding.strategy == Job::Strategy::fully_sharded; }

  /// Whether only a shard's owners get the sum of its gradient.
  bool scatters() const { return in_rounds() || (train_.sharding.has_owners() && !train_.exact); }

  /// For the steps after `done`.
  void reassign(Assignment assignment, Step done);

  /// The step's next micro-batch, unless this worker has none, in this step or in this round.
  std::optional<std::int64_t> next(Step step) const;

  /// Runs the step's next micro-batch, and says whether it was the last. The gradient is then in buffer 0 if this
  /// worker is alone, and else on its way to the aggregator, bucket by bucket.
  bool compute_next(Step step, Step last_assigned);

  /// In place of that, begins the pass of the step's next round.
  bool begin_round(Step step, Step last_assigned);

  /// Starts the exchanges of a pass.
  void exchange(Ownership::Pause pause, Step step);

  /// Under `sharded` and `central`, has the owners hand out their weights.
  void gather_all();

  /// Has the squares of the owners' gradients added over all ranks.
  void add_squares();

  /// Runs the step's micro-batches again one by one, to find the first of ours that is not finite. Not in rounds.
  std::optional<std::int64_t> find_culprit(Step step) const;

 private:
  Replica& replica() const { return state_.replica(); }
  const std::shared_ptr<const Assignment>& assignment_of(Step step) const;
  Range run_of(Step step) const { return assignment_of(step)->runs.at(rank_); }
  std::optional<std::int64_t> micro_batch(Step step, std::int64_t number) const;
  void prefetch(Step last_assigned);
  void reduce(Step step, int bucket, Fence complete) const;
  Exchange in_shards(Range range) const;

  const Timeline& timeline_;
  const Job::Train& train_;
  LocalState& state_;
  CollectiveQueue& queue_;
  int rank_;
  bool alone_;
  std::shared_ptr<const ShardRoutes> routes_;
  std::shared_ptr<const Assignment> usual_;
  std::shared_ptr<const Assignment> at_end_of_epoch_;
  std::int64_t done_ = 0;  ///< Micro-batches or rounds of the open step.
  std::vector<collective::Fold> folds_;
  Round round_;
  Step hinting_;             ///< The step that prefetching has got to,
  std::int64_t hinted_ = 0;  ///< how many of its micro-batches,
  int hints_ahead_ = 0;      ///< and how many in all have yet to run.
};

/// How many gradient buffers a replica needs; under `fully_sharded`, how many sums of a shard's gradient.
int buffers_needed(const Timeline& timeline, const Job::Train& train);

/// Whether a worker has nobody to agree with and nothing to gather, and so commits its steps by itself.
inline bool is_alone(const Form& form) { return form.size == 1 && form.placement.empty(); }

}  // namespace troupe::actors
