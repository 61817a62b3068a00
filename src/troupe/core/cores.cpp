#include <sched.h>

#include <algorithm>
#include <array>
#include <thread>

#include "troupe/core/detail/cgroup.hpp"
#include "troupe/core/device.hpp"

namespace troupe {

int allowed_cores() {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1,024 cores, and Linux may have 8,192.
  const bool known = sched_getaffinity(0, sizeof mask, mask.data()) == 0;
  const double cores = known ? CPU_COUNT_S(sizeof mask, mask.data()) : std::thread::hardware_concurrency();
  // Rounded down: threads that meet at barriers all stall when the quota throttles one of them.
  return std::max(1, static_cast<int>(std::min(cores, detail::cgroup_cpu_quota().value_or(cores))));
}

}  // namespace troupe
