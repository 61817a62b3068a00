#pragma once

// Settles what a job leaves open about its memory: the strategy, the copies, recomputation and the micro-batch.

#include "cluster/memory.hpp"

namespace troupe::cluster {

struct Plan {
  bool fits = true;
  Job::Sharding sharding;
  std::int64_t micro_batch = 0;
  std::optional<MemoryPlan> memory;  ///< Of the worker that owns the most, if the workload can tell.
  std::size_t runtime = 0;           ///< What the driver and the libraries are expected to take beside that.
  actors::Capacity capacity;
  std::string reason;        ///< Why it is this plan, or what would fit. Empty if there is nothing to say.
  std::size_t state = 0;     ///< The bytes of a checkpoint.
  double recomputation = 0;  ///< About how much that adds to a step's computation: 0.1 for a tenth.
};

/// The fastest plan that fits; or else the smallest, which does not. What the job has settled stays as it is. An
/// unset micro-batch becomes each worker's share of the batch, or as much of that as fits; but where its size changes
/// the result, it follows from the job alone.
Plan choose_plan(const Workload& workload, const Job& job, const MemoryBudget& budget);

/// Whether the job leaves it to `choose_plan` to recompute activations.
bool may_choose_recomputation(const Job::Train& train);

/// As in "about 7% more computation".
std::string describe_recomputation(const Plan& plan);

/// Throws an InputError with the reason, unless it fits.
void expect_fit(const Plan& plan);

}  // namespace troupe::cluster
