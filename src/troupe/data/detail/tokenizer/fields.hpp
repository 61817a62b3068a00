#pragma once

// Reads the parts of a tokenizer.json. A fault is an InputError, before which `read_tokenizer` puts the file's name.

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail::tokenizing {

[[noreturn]] inline void unsupported(std::string_view what) {
  throw InputError(fmt::format("{:.300} is not supported", what));
}

/// Empty unless it is a string.
inline std::string_view text_of(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

inline std::string_view type_of(const Json& part) { return text_of(member(part, "type")); }

inline bool flag(const Json& part, std::string_view name, bool fallback = false) {
  const Json& value = member(part, name);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) throw InputError(fmt::format("\"{}\" is neither true nor false", name));
  return value.get<bool>();
}

/// Text that a step puts into what it is given. It is short, so that a few steps cannot fill the memory.
inline std::string inserted_text(const Json& part, std::string_view name) {
  constexpr std::size_t longest = 16;
  const Json& value = member(part, name);
  if (!value.is_string() || text_of(value).size() > longest) {
    throw InputError(fmt::format("the \"{}\" of {:?} is not a text of up to {} bytes", name, type_of(part), longest));
  }
  return value.get<std::string>();
}

/// The steps of a stage: none, itself, or those that a Sequence has under the name `list`.
inline std::vector<const Json*> steps_of(const Json& stage, std::string_view list) {
  constexpr std::size_t most = 16;
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  if (!member(stage, list).is_array()) throw InputError(fmt::format("a Sequence has no list \"{}\"", list));
  std::vector<const Json*> steps;
  for (const Json& part : member(stage, list)) {
    for (const Json* const step : steps_of(part, list)) steps.push_back(step);
  }
  if (steps.size() > most) throw InputError(fmt::format("a Sequence has more than the limit of {} {}", most, list));
  return steps;
}

inline std::int32_t read_id(const Json& id, std::string_view token) {
  constexpr std::uint64_t most_tokens = 1 << 24;
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= most_tokens) {
    throw InputError(fmt::format("the id of {:.100?} is not a whole number below {}", token, most_tokens));
  }
  return id.get<std::int32_t>();
}

}  // namespace troupe::detail::tokenizing
