#pragma once

#include "cluster/launch/local_workers.hpp"
#include "troupe/train/main.hpp"

namespace troupe::cli {

struct PlanOptions {
  std::filesystem::path job;
  std::vector<std::string> overrides;
  cluster::LocalWorkers local;
  std::size_t memory = 0;  ///< Of each worker; 0 for what this machine's devices have.
  bool json = false;
};

/// The bytes of a size such as "80GiB" or "24 G". Throws an InputError for anything else.
std::size_t parse_memory(std::string_view text);

/// Prints what one worker of the job would take. If that does not fit, it then throws an InputError with what would.
void show_plan(const PlanOptions& options, const TaskFactory& make_task);

}  // namespace troupe::cli
