#pragma once

#include <map>
#include <string>

#include "collective/communicator.hpp"

namespace troupe::collective::nccl {

/// The NCCL_* variables that this worker needs, less those set in its environment or in NCCL's configuration files.
std::map<std::string, std::string> missing_settings(const TransportOptions& options);

/// Sets them. NCCL reads each once, so this comes before its first call.
void prepare_environment(const TransportOptions& options);

}  // namespace troupe::collective::nccl
