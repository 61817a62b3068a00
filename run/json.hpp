#pragma once

#include <nlohmann/json.hpp>

#include "run/bytes.hpp"

namespace troupe::run {

using Json = nlohmann::ordered_json;

/// With a final line break. Text that is not UTF-8, such as a worker's last words, is mended instead of refused.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// An object's numbers, with NaN for each null, which is how JSON has a number that is not finite.
inline std::map<std::string, double> numbers_of(const Json& object) {
  std::map<std::string, double> numbers;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number() || value.is_null()) numbers[key] = value.is_null() ? std::nan("") : value.get<double>();
  }
  return numbers;
}

}  // namespace troupe::run
