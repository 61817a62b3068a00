#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "troupe/core/config.hpp"

namespace troupe::detail {

/// Gives `valid` the path or the fraction in `data.valid`, if the job has one. `place` is what a path names, as in
/// "a folder".
inline void read_valid(const Config& config, const std::string& place,
                       std::variant<std::monostate, double, std::filesystem::path>& valid) {
  constexpr std::string_view key = "data.valid";
  if (config.holds<std::string>(key)) {
    valid = config.path(key);
  } else if (const auto fraction = config.find<double>(key)) {
    config.require(*fraction > 0 && *fraction < 1, key, place + ", or a fraction between 0 and 1");
    valid = *fraction;
  }
}

}  // namespace troupe::detail
