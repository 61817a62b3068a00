#pragma once

// TOML as a flat list of dotted keys, so that one source file alone sees the parser.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace troupe::detail {

struct TomlValue {
  /// What no key takes: a date, a time, or a table within a list.
  struct Other {
    std::string spelling;
  };

  std::variant<bool, std::int64_t, double, std::string, std::vector<TomlValue>, Other> held;
};

struct TomlEntry {
  TomlValue value;
  int line = 0;
};

/// Each value of UTF-8 `text`, by its dotted key. Throws an InputError that begins with `origin` and the line.
std::map<std::string, TomlEntry> parse_toml(std::string_view text, std::string_view origin);

/// The value that `text` spells, if it is one and no more.
std::optional<TomlValue> parse_toml_value(const std::string& text);

/// A value as TOML, on one line. It reads back exactly.
std::string spell(const TomlValue& value);

/// Whether `key` is dotted words that need no quotes.
bool is_bare_key(std::string_view key);

}  // namespace troupe::detail
