#pragma once

#include "troupe/train/workload.hpp"

namespace troupe::cluster {

/// The most that one of so many workers would allocate, if the workload can tell.
std::optional<MemoryPlan> plan_memory(const Workload& workload, const Job& job, int workers = 1);

/// As in "712.0 MiB".
std::string amount(std::size_t bytes);

/// As in "12.1 GiB: parameters 712.0 MiB, gradients ...".
std::string describe(const MemoryPlan& plan);

/// What one worker has to itself.
struct MemoryBudget {
  Device device;
  std::size_t bytes = 0;
  int workers = 1;                        ///< In the job, which matters if they share out the optimizer.
  int sharers = 1;                        ///< On this device, each with as much.
  std::optional<std::size_t> host_bytes;  ///< Beside a GPU: the memory of its machine.
};

/// The micro-batch of a job that sets none. Where its size changes the result, it follows from the job alone. Otherwise
/// it is each worker's share of the batch, or as much of that as fits.
std::int64_t default_micro_batch(const Workload& workload, Job job, int workers,
                                 const std::optional<MemoryBudget>& budget);

/// The largest micro-batch up to the job's that fits, among those that cut the job's into equal parts as nearly as can
/// be. Throws an InputError if not even one sample fits.
std::int64_t largest_micro_batch(const Workload& workload, const Job& job, const MemoryBudget& budget);

/// Throws an InputError that names the micro-batch that would fit, unless the job's does.
void expect_fit(const Workload& workload, const Job& job, const MemoryBudget& budget);

}  // namespace troupe::cluster
