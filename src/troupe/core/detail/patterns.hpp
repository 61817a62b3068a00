#pragma once

// Choosing tensors by name. In a pattern `*` stands for any text, dots included, `?` for one character, and `[0-3]` for
// one of some. A pattern also covers all below what it names: "layer1" covers "layer1.0.conv1.weight". One that begins
// with `!` takes back what those before it chose.

#include <span>

#include "troupe/core/config.hpp"

namespace troupe::detail {

bool matches(std::span<const std::string> patterns, const std::string& name);

/// The names that match. A pattern that covers no name is an InputError that begins with `origin`.
std::vector<std::string> select_names(std::span<const std::string> patterns, std::span<const std::string> names,
                                      std::string_view origin);

/// The value of a key that takes a list of strings or just one; none if it is left out.
std::vector<std::string> read_words(const Config& config, std::string_view key);

/// The patterns of such a key. Each of them must cover one of `names`.
std::vector<std::string> read_patterns(const Config& config, std::string_view key, std::span<const std::string> names);

/// The same check, for patterns that were made of a key's value.
void require_matching(const Config& config, std::string_view key, std::span<const std::string> patterns,
                      std::span<const std::string> names);

/// The names that match the patterns of a key; none if it is left out.
inline std::vector<std::string> read_matches(const Config& config, std::string_view key,
                                             std::span<const std::string> names) {
  return select_names(read_patterns(config, key, names), names, key);
}

template <class T>
std::vector<std::string> names_in(const std::map<std::string, T>& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& [name, value] : map) names.push_back(name);
  return names;
}

}  // namespace troupe::detail
