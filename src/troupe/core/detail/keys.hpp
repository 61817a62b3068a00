#pragma once

// Reading a key of the job file and checking its range, in one call.

#include <algorithm>
#include <cmath>

#include "troupe/core/config.hpp"

namespace troupe::detail {

inline double read_non_negative(const Config& config, std::string_view key, double fallback) {
  const double value = config.get(key, fallback);
  config.require(std::isfinite(value) && value >= 0, key, "a number that is not negative");
  return value;
}

inline double read_fraction(const Config& config, std::string_view key, double fallback) {
  const double value = config.get(key, fallback);
  config.require(value >= 0 && value < 1, key, "a number from 0 up to, not including, 1");
  return value;
}

constexpr bool is_size(std::int64_t value) { return value >= 1 && value <= (1 << 24); }

inline std::int64_t read_size(const Config& config, std::string_view key, std::int64_t fallback) {
  const std::int64_t value = config.get(key, fallback);
  config.require(is_size(value), key, "a number from 1 to 16777216");
  return value;
}

inline std::vector<std::int64_t> read_sizes(const Config& config, std::string_view key,
                                            std::vector<std::int64_t> fallback) {
  auto values = config.get(key, std::move(fallback));
  config.require(std::ranges::all_of(values, is_size), key, "numbers from 1 to 16777216");
  return values;
}

/// The row of a table whose `name` the key holds.
template <class Table>
const auto& read_row(const Config& config, std::string_view key, const Table& table,
                     const std::optional<std::string>& fallback = {}) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& row : table) names.emplace_back(row.name);
  return table[std::ranges::find(names, config.choice(key, names, fallback)) - names.begin()];
}

}  // namespace troupe::detail
