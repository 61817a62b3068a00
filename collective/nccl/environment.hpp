#pragma once

#include <map>
#include <string>

#include "collective/communicator.hpp"

namespace troupe::collective::nccl {

using Settings = std::map<std::string, std::string>;

/// The NCCL_* variables of this process's environment, and then those of NCCL's configuration files.
Settings user_settings();

/// Throws an InputError for one under which a job could not outlive a worker.
void check_settings(const Settings& settings);

struct Machine {
  std::string host;
  Settings settings;
};

/// A warning that names each setting in which they differ, or nothing. NCCL itself may just hang then.
std::string compare_settings(const Machine& one, const Machine& other);

/// The NCCL_* variables that this worker needs beyond the user's.
Settings missing_settings(const TransportOptions& options);

/// Sets them. NCCL reads each once, so this comes before its first call.
void prepare_environment(const TransportOptions& options);

}  // namespace troupe::collective::nccl
