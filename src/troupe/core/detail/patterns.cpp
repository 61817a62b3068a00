#include "troupe/core/detail/patterns.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

bool covers(const std::string& pattern, const std::string& name) {
  const std::string body = pattern.substr(pattern.starts_with('!') ? 1 : 0);
  return fnmatch(body.c_str(), name.c_str(), 0) == 0 || fnmatch((body + ".*").c_str(), name.c_str(), 0) == 0;
}

/// What was expected instead of the first pattern that covers no name, if there is one.
std::optional<std::string> objection(std::span<const std::string> patterns, std::span<const std::string> names) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return covers(pattern, name); })) continue;
    const std::string example = nearest_name(pattern, names).value_or(names.empty() ? "" : names.back());
    return fmt::format(R"(patterns for names such as "{}", but "{}" matches none)", example, pattern);
  }
  return {};
}

}  // namespace

bool matches(std::span<const std::string> patterns, const std::string& name) {
  bool chosen = false;
  for (const std::string& pattern : patterns) {
    if (covers(pattern, name)) chosen = !pattern.starts_with('!');
  }
  return chosen;
}

std::vector<std::string> select_names(std::span<const std::string> patterns, std::span<const std::string> names,
                                      std::string_view origin) {
  if (const auto expected = objection(patterns, names)) {
    throw InputError(fmt::format("{}: expected {}", origin, *expected));
  }
  std::vector<std::string> chosen;
  for (const std::string& name : names) {
    if (matches(patterns, name)) chosen.push_back(name);
  }
  return chosen;
}

std::vector<std::string> read_words(const Config& config, std::string_view key) {
  using Words = std::vector<std::string>;
  return config.holds<std::string>(key) ? Words{config.get<std::string>(key)}
                                        : config.find<Words>(key).value_or(Words());
}

void require_matching(const Config& config, std::string_view key, std::span<const std::string> patterns,
                      std::span<const std::string> names) {
  const auto expected = objection(patterns, names);
  config.require(!expected, key, expected.value_or(""));
}

std::vector<std::string> read_patterns(const Config& config, std::string_view key, std::span<const std::string> names) {
  std::vector<std::string> patterns = read_words(config, key);
  require_matching(config, key, patterns, names);
  return patterns;
}

}  // namespace troupe::detail
