#pragma once

// Figures as people read them.

#include <fmt/format.h>

#include <cmath>
#include <string>

namespace troupe::monitoring {

/// As in "18 s", "3 min 20 s" and "2 h 5 min".
inline std::string spell_time(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 100) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

/// As in "5120", "2.5" and "0.031".
inline std::string spell_rate(double rate) {
  return rate < 10 ? fmt::format("{:.2g}", rate) : fmt::format("{:.0f}", rate);
}

/// As in "100000", "-163.2" and "0.01234".
inline std::string spell_figure(double value) {
  return std::abs(value) < 1000 || std::abs(value) > 1e15 ? fmt::format("{:.4g}", value) : fmt::format("{:.0f}", value);
}

/// As in "48%" and "0.62%".
inline std::string spell_share(double share) { return spell_rate(100 * share) + "%"; }

inline std::string spell_bytes(double bytes) {
  const double mebibytes = bytes / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes) : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

/// As in "1 worker" and "2 workers".
inline std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace troupe::monitoring
