#include "troupe/core/detail/toml.hpp"

#include <fmt/ranges.h>
#include <unicode/utf8.h>
// With NDEBUG, toml++ has the compiler assume what it asserts, and a faulty file such as `[=]` breaks those assertions.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <algorithm>
#include <array>
#include <sstream>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

/// The parser recurses once for each dot of a key, with no limit of its own.
constexpr std::ptrdiff_t most_dots = 4096;

/// Moves the letters from U+00A1 to U+FEFE between planes of Unicode.
std::string move_letters(std::string_view text, UChar32 from, UChar32 to) {
  std::string moved;
  for (std::int64_t at = 0; at < std::ssize(text);) {
    const std::int64_t begin = at;
    UChar32 code = 0;
    U8_NEXT(text, at, std::ssize(text), code);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's macro.
    if (code < from + 0xA1 || code > from + 0xFEFE) {
      moved += text.substr(begin, at - begin);
      continue;
    }
    std::array<char, U8_MAX_LENGTH> bytes{};
    std::size_t size = 0;
    U8_APPEND_UNSAFE(bytes, size, code - from + to);
    moved.append(bytes.data(), size);
  }
  return moved;
}

// Asked whether a letter such as é is a space, toml++ runs into undefined behaviour. So it reads such
// letters in a plane that Unicode leaves empty, which it handles well.
constexpr UChar32 empty_plane = 0xD0000;
std::string for_parser(std::string_view text) { return move_letters(text, 0, empty_plane); }
std::string from_parser(std::string_view text) { return move_letters(text, empty_plane, 0); }

bool is_bare_word(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
           letter == '_' || letter == '-';
  });
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '\n'                ? "\\n"
              : code < 0x20 || code == 0x7F ? fmt::format("\\u{:04X}", code)
                                            : std::string{letter};
  }
  return quoted + '"';
}

std::string spell_word(const toml::key& word) {
  return is_bare_word(word) ? std::string(word.str()) : quote(from_parser(word));
}

template <class Moment>
TomlValue other(const Moment& moment) {
  std::ostringstream out;
  out << moment;
  return {TomlValue::Other{out.str()}};
}

TomlValue convert(const toml::node& node) {
  if (const auto* flag = node.as_boolean()) return {flag->get()};
  if (const auto* integer = node.as_integer()) return {integer->get()};
  if (const auto* number = node.as_floating_point()) return {number->get()};
  if (const auto* text = node.as_string()) return {from_parser(text->get())};
  if (const auto* date = node.as_date()) return other(date->get());
  if (const auto* time = node.as_time()) return other(time->get());
  if (const auto* moment = node.as_date_time()) return other(moment->get());
  if (const auto* array = node.as_array()) {
    std::vector<TomlValue> items;
    for (const toml::node& item : *array) items.push_back(convert(item));
    return {std::move(items)};
  }
  std::vector<std::string> pairs;
  for (const auto& [word, child] : *node.as_table()) pairs.push_back(spell_word(word) + " = " + spell(convert(child)));
  return {TomlValue::Other{fmt::format("{{{}}}", fmt::join(pairs, ", "))}};
}

void flatten(const toml::table& table, const std::string& prefix, std::string_view origin,
             std::map<std::string, TomlEntry>& entries) {
  for (const auto& [word, node] : table) {
    const std::string key = prefix + spell_word(word);
    const auto line = static_cast<int>(word.source().begin.line);
    if (constexpr std::size_t longest = 256; key.size() > longest) {
      throw InputError(fmt::format("{}:{}: a key is longer than the limit of {} bytes", origin, line, longest));
    }
    if (node.is_table()) {
      flatten(*node.as_table(), key + '.', origin, entries);
    } else {
      entries[key] = {convert(node), line};
    }
  }
}

/// The start of a line, for a message.
std::string excerpt(std::string_view text, std::size_t line) {
  for (; line > 1 && text.find('\n') != std::string_view::npos; --line) text.remove_prefix(text.find('\n') + 1);
  std::string shown;
  for (const char letter : text.substr(0, text.find('\n'))) {
    if (shown.size() >= 80 && (letter & 0xC0) != 0x80) return shown + "...";
    shown += static_cast<unsigned char>(letter) < 0x20 ? ' ' : letter;
  }
  return shown;
}

/// Advice on the slips that the parser's own words do not explain.
std::string_view advice(std::string_view line, std::string_view description) {
  if (description.find("redefine") != std::string_view::npos) return "; give each key and section once";
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (has("“") || has("”") || has("‘") || has("’")) return "; use straight quotes";
  if (has("\u00A0")) return "; the line holds a no-break space";
  if (has("\\")) return "; write a path with /, and other text with \\ between single quotes";
  if (has("```")) return "; remove the lines with ```";
  if (!has("=")) return has("[") ? "" : "; expected key = value, [section] or # comment";
  if (has("True") || has("False") || has("TRUE") || has("FALSE")) return "; write true or false in lower case";
  if (has("\"") || has("'") || has("[")) return "";
  return "; put text between quotes, and write numbers as in 1000, 0.5 or 1e-3";
}

}  // namespace

std::map<std::string, TomlEntry> parse_toml(std::string_view text, std::string_view origin) {
  if (std::ranges::count(text, '.') > most_dots) {
    throw InputError(fmt::format("{}: holds more than the limit of {} dots", origin, most_dots));
  }
  try {
    std::map<std::string, TomlEntry> entries;
    flatten(toml::parse(for_parser(text)), "", origin, entries);
    return entries;
  } catch (const toml::parse_error& error) {
    const auto number = error.source().begin.line;
    const std::string line = excerpt(text, number);
    throw InputError(fmt::format("{}:{}: `{}` is not TOML ({}){}", origin, number, line,
                                 from_parser(error.description()), advice(line, error.description())));
  }
}

std::optional<TomlValue> parse_toml_value(const std::string& text) {
  try {
    auto entries = parse_toml("value = " + text, "");
    if (entries.size() != 1 || !entries.contains("value")) return {};
    return std::move(entries["value"].value);
  } catch (const InputError&) {
    return {};
  }
}

std::string spell(const TomlValue& value) {
  if (const auto* flag = std::get_if<bool>(&value.held)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<std::int64_t>(&value.held)) return fmt::to_string(*integer);
  if (const auto* text = std::get_if<std::string>(&value.held)) return quote(*text);
  if (const auto* rest = std::get_if<TomlValue::Other>(&value.held)) return rest->spelling;
  if (const auto* number = std::get_if<double>(&value.held)) {
    const std::string digits = fmt::format("{}", *number);  // The shortest that read back the same.
    return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
  }
  std::vector<std::string> items;
  for (const TomlValue& item : std::get<std::vector<TomlValue>>(value.held)) items.push_back(spell(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

bool is_bare_key(std::string_view key) {
  const std::size_t dot = key.find('.');
  return is_bare_word(key.substr(0, dot)) && (dot == std::string_view::npos || is_bare_key(key.substr(dot + 1)));
}

}  // namespace troupe::detail
