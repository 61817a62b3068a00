#include <algorithm>
#include <list>

#include "tests/collective/memory.hpp"

namespace troupe::test {

Device tested_device() { return Device::cpu(); }

bool device_is_present() { return true; }

std::span<float> upload(const std::vector<float>& values) {
  static std::list<std::vector<float>> kept;
  return kept.emplace_back(values);
}

std::vector<float> download(std::span<const float> data) { return {data.begin(), data.end()}; }

Fence clear_later(std::span<float> data) {
  std::ranges::fill(data, 0);
  return {};
}

}  // namespace troupe::test
