#pragma once

#include <cstdint>
#include <vector>

namespace troupe::testing {

/// As in tests/reference/models.py.
inline std::vector<float> pattern(std::int64_t count, double scale = 1, double shift = 0) {
  std::vector<float> values(count);
  for (std::int64_t i = 1; i <= count; ++i) {
    values[i - 1] = static_cast<float>(
        (static_cast<double>((((i * i * 40503) + (i * 9973)) % 65521) - 32760) / 32768 * scale) + shift);
  }
  return values;
}

}  // namespace troupe::testing
