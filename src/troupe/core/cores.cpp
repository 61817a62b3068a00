#include <algorithm>
#include <thread>

#include "troupe/core/detail/cgroup.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/device.hpp"

namespace troupe {

int allowed_cores() {
  const std::size_t cpus = detail::allowed_cpus().size();
  const auto cores = static_cast<double>(cpus > 0 ? cpus : std::thread::hardware_concurrency());
  // Rounded down: threads that meet at barriers all stall when the quota throttles one of them.
  return std::max(1, static_cast<int>(std::min(cores, detail::cgroup_cpu_quota().value_or(cores))));
}

}  // namespace troupe
