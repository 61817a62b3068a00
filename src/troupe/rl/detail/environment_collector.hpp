#pragma once

#include "troupe/rl/detail/policy.hpp"
#include "troupe/train/detail/collector.hpp"

namespace troupe::detail {

/// Its held-out samples are episodes. Its figures are the return, the episodes' length and the environment steps.
std::unique_ptr<Collector> make_environment_collector(Policy policy, const Collector::Setting& setting);

}  // namespace troupe::detail
