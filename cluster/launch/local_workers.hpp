#pragma once

#include "actors/messages.hpp"
#include "cluster/memory.hpp"

namespace troupe::cluster {

/// A machine's workers as the user asked for them. Empty or 0 stands for the default.
struct LocalWorkers {
  std::string devices;  ///< "cpu", "cuda" for every GPU, or a list such as "cuda:0,cuda:1".
  int workers = 0;
  int threads = 0;
  std::string advertise;
  std::string data_path;
};

/// The device's bytes; of a CPU's, those that this process's cgroup allows.
std::size_t allowed_memory(const Device& device);

/// What a worker on a GPU may use of its machine's own memory; nothing for a CPU.
std::optional<std::size_t> host_memory_beside(const Device& device);

/// One configuration for each worker. Throws an InputError if a device is not there, or a setting in the environment
/// cannot work.
std::vector<actors::WorkerConfig> plan_workers(const LocalWorkers& local);

/// That of the worker which has the least memory.
MemoryBudget least_budget(const std::vector<actors::WorkerConfig>& workers);

}  // namespace troupe::cluster
