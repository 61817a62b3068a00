#include "troupe/models/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace troupe::models {

double Rope::frequency(std::int64_t pair) const {
  return std::pow(theta, -2 * static_cast<double>(pair) / static_cast<double>(width));
}

Tensor Rope::table(std::int64_t positions, Device device) const {
  const std::int64_t pairs = width / 2;
  std::vector<float> values(positions * width);
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const double step = frequency(pair) / (factors.empty() ? 1 : factors.at(pair));
    for (std::int64_t position = 0; position < positions; ++position) {
      const double angle = step * static_cast<double>(position);
      values[(position * width) + pair] = static_cast<float>(gain * std::cos(angle));
      values[(position * width) + pairs + pair] = static_cast<float>(gain * std::sin(angle));
    }
  }
  return {values, {positions, width}, device};
}

std::vector<double> factors_of(const Llama3Scaling& scaling, const Rope& rope) {
  std::vector<double> factors(rope.width / 2);
  for (std::int64_t pair = 0; pair < std::ssize(factors); ++pair) {
    const double turns = scaling.context * rope.frequency(pair) / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - scaling.low) / (scaling.high - scaling.low), 0.0, 1.0);
    factors[pair] = 1 / (kept + ((1 - kept) / scaling.factor));
  }
  return factors;
}

}  // namespace troupe::models
