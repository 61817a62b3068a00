#include "troupe/rl/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"

namespace troupe::rl {

void Observation::set(std::initializer_list<double> all) const {
  if (all.size() != values.size()) {
    throw InputError(fmt::format("an observation is given {} values, and its space has {}", all.size(), values.size()));
  }
  std::ranges::transform(all, values.begin(), [](double value) { return static_cast<float>(value); });
}

std::uint64_t Random::bits() { return detail::derive(seed_, drawn_++); }

double Random::uniform(double low, double high) {
  return low + ((high - low) * static_cast<double>(bits() >> 11) * 0x1p-53);
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

std::int64_t Random::below(std::int64_t count) {
  if (count < 1) throw InputError(fmt::format("there is no number from 0 up to {} to draw", count));
  return static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(count));
}

}  // namespace troupe::rl
