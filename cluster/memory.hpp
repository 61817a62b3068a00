#pragma once

// The arithmetic of memory: what one worker of a job takes, and what it has.

#include "actors/messages.hpp"
#include "troupe/train/workload.hpp"

namespace troupe::cluster {

/// As in "712.0 MiB".
std::string amount(std::size_t bytes);

/// As in "12.1 GiB: parameters 712.0 MiB, gradients ...".
std::string describe(const MemoryPlan& plan);

/// What one worker has to itself.
struct MemoryBudget {
  Device device;
  std::size_t bytes = 0;                  ///< 0 for no limit.
  int workers = 1;                        ///< In the job, which matters if they share out the state.
  int sharers = 1;                        ///< On this device, each with as much.
  std::optional<std::size_t> host_bytes;  ///< Beside a GPU: the memory of its machine,
  int host_sharers = 1;                   ///< and how many workers use that.
};

/// What the worker that owns the most takes.
struct Footprint {
  MemoryPlan memory;
  double share = 1;           ///< Of the shards.
  std::size_t saving = 0;     ///< Of the host's memory, during a save.
  std::size_t needed = 0;     ///< Of its budget: the memory, a reserve, and on a CPU the saving or loading.
  actors::Capacity capacity;  ///< At which it would need all of its budget.
};

Footprint footprint_of(const MemoryNeeds& needs, const Job::Sharding& sharding, int edition,
                       const MemoryBudget& budget);

/// What nvidia-smi is expected to show for a worker beyond its plan. It is no bound: a footprint has a larger reserve.
std::size_t runtime_bytes(const MemoryBudget& budget);

}  // namespace troupe::cluster
