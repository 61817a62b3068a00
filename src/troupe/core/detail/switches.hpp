#pragma once

#include <cstdlib>
#include <string>

#include "troupe/core/error.hpp"

namespace troupe::detail {

/// Reads an environment variable that is "on", as it is when unset or empty, or "off".
inline bool is_switched_on(const char* name) {
  const char* const found = std::getenv(name);
  const std::string value = found != nullptr ? found : "";
  if (value.empty() || value == "on" || value == "off") return value != "off";
  throw InputError(std::string(name) + " is \"" + value + R"(", expected "on" or "off")");
}

}  // namespace troupe::detail
