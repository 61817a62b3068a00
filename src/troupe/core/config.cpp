#include "troupe/core/config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/detail/toml.hpp"
#include "troupe/core/detail/toml_cast.hpp"
#include "troupe/core/error.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using detail::TomlValue;

constexpr std::size_t largest_file = 1 << 20;

/// A key's section, which is empty at the top of the file, and its name there.
std::pair<std::string, std::string> split_key(const std::string& key) {
  const std::size_t dot = key.find('.');
  if (dot == std::string::npos || key.starts_with('"')) return {"", key};
  return {key.substr(0, dot), key.substr(dot + 1)};
}

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

std::string advice_on_unknown(const std::string& key, const std::vector<std::string>& known) {
  if (const auto nearest = detail::nearest_name(key, known)) return fmt::format("did you mean {}?", *nearest);
  const auto [section, name] = split_key(key);
  std::vector<std::string> namesakes;
  std::vector<std::string> neighbours;
  std::set<std::string> outline;
  for (const std::string& other : known) {
    const auto [other_section, other_name] = split_key(other);
    if (other_name == name) namesakes.push_back(other);
    if (other_section == section) neighbours.push_back(other_name);
    outline.insert(other_section.empty() ? other : '[' + other_section + ']');
  }
  if (!namesakes.empty()) return fmt::format("did you mean {}?", fmt::join(namesakes, " or "));
  if (section.empty() || neighbours.empty()) return fmt::format("this job takes {}", fmt::join(outline, ", "));
  return fmt::format("in this job [{}] takes {}", section, fmt::join(neighbours, ", "));
}

fs::path resolve(const std::string& text, const fs::path& base) {
  const char* const home = std::getenv("HOME");
  fs::path path = home != nullptr && text.starts_with("~/") ? fs::path(home) / text.substr(2) : base / text;
  // Only the file system knows where ".." leads from a symbolic link.
  if (std::ranges::count(path, "..") > 0) {
    std::error_code fault;
    if (fs::path real = fs::weakly_canonical(path, fault); !fault) path = std::move(real);
  }
  path = path.lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

struct Config::Document {
  struct Entry {
    TomlValue value;
    int line = 0;                      ///< 0 unless it stands in the file.
    std::optional<std::string> typed;  ///< The text of an override.
  };

  std::string name;
  fs::path file_folder;
  fs::path current_folder;
  std::recursive_mutex mutex;
  std::map<std::string, Entry, std::less<>> entries;
  std::set<std::string, std::less<>> known;

  Entry* ask(std::string_view key) {
    known.emplace(key);
    const auto found = entries.find(key);
    return found == entries.end() ? nullptr : &found->second;
  }

  std::string place(const Entry& entry) const {
    return entry.typed ? "--set" : entry.line > 0 ? fmt::format("{}:{}", name, entry.line) : name;
  }

  std::vector<std::string> unknown_keys() const {
    std::vector<std::string> keys;
    for (const auto& [key, entry] : entries) {
      if (!known.contains(key)) keys.push_back(key);
    }
    return keys;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view expected) {
    if (const Entry* entry = ask(key)) {
      throw InputError(
          fmt::format("{}: {} is {:.200}, expected {}", place(*entry), key, detail::spell(entry->value), expected));
    }
    if (const auto nearest = detail::nearest_name(key, unknown_keys())) {
      throw InputError(fmt::format("{}: {} is missing; did you mean it where {} stands?", place(entries.at(*nearest)),
                                   key, *nearest));
    }
    throw InputError(fmt::format("{}: {} is missing, expected {}", name, key, expected));
  }

  void apply(std::string_view assignment) {
    const std::size_t equals = assignment.find('=');
    const std::string key = trimmed(assignment.substr(0, equals));
    if (!detail::is_utf8(assignment)) throw InputError(fmt::format("--set: the value of {} is not UTF-8", key));
    if (equals == std::string_view::npos || key.size() > 256 || !detail::is_bare_key(key)) {
      throw InputError(fmt::format("--set: got \"{:.200}\", expected section.key=value", assignment));
    }
    const std::string text = trimmed(assignment.substr(equals + 1));
    if (!text.starts_with('{')) {
      entries[key] = {.value = detail::parse_toml_value(text).value_or(TomlValue{text}), .typed = text};
      return;
    }
    for (const auto& [inner, entry] : detail::parse_toml(fmt::format("{} = {}", key, text), "--set")) {
      entries[inner] = {.value = entry.value, .typed = detail::spell(entry.value)};
    }
  }
};

Config Config::load(const fs::path& file, const std::vector<std::string>& overrides) {
  return parse(detail::read_file(file, largest_file), file, overrides);
}

Config Config::parse(std::string_view text, const fs::path& file, const std::vector<std::string>& overrides) {
  auto document = std::make_shared<Document>();
  document->name = file.string();
  if (text.size() > largest_file) {
    throw InputError(fmt::format("{}: is larger than the limit of {} bytes", document->name, largest_file));
  }
  std::error_code removed;  // A job with absolute paths needs no current folder.
  document->current_folder = fs::current_path(removed);
  document->file_folder = (document->current_folder / file).parent_path();
  for (auto& [key, entry] : detail::parse_toml(detail::decode_text(text, document->name), document->name)) {
    document->entries[key] = {.value = std::move(entry.value), .line = entry.line};
  }
  for (const std::string& assignment : overrides) document->apply(assignment);
  return Config(std::move(document));
}

template <class T>
std::optional<T> Config::find(std::string_view key) const {
  const std::scoped_lock lock(document_->mutex);
  Document::Entry* const entry = document_->ask(key);
  if (entry == nullptr) return {};
  std::optional<T> value = detail::TomlCast<T>::from(entry->value);
  if constexpr (std::is_same_v<T, std::string>) {
    if (!value) value = entry->typed;  // As in `--set data.path=2024`.
  }
  if (!value) {
    const auto* const text = std::get_if<std::string>(&entry->value.held);
    const auto unquoted = text != nullptr ? detail::parse_toml_value(*text) : std::nullopt;
    const bool fits = unquoted && detail::TomlCast<T>::from(*unquoted);
    document_->refuse(key, fmt::format("{}{}", detail::TomlCast<T>::expected(), fits ? "; leave out the quotes" : ""));
  }
  entry->value = detail::TomlCast<T>::to(*value);  // So that jobs that differ only as 1 and 1.0 have equal entries.
  return value;
}

template <class T>
T Config::get(std::string_view key) const {
  std::optional<T> value = find<T>(key);
  require(value.has_value(), key, detail::TomlCast<T>::expected());
  return *std::move(value);
}

template <class T>
T Config::get(std::string_view key, T fallback) const {
  const std::scoped_lock lock(document_->mutex);
  if (std::optional<T> value = find<T>(key)) return *std::move(value);
  document_->entries[std::string(key)] = {.value = detail::TomlCast<T>::to(fallback)};
  return fallback;
}

std::string Config::choice(std::string_view key, const std::vector<std::string>& choices,
                           const std::optional<std::string>& fallback) const {
  const std::scoped_lock lock(document_->mutex);
  std::string expected = fmt::format("{}\"{}\"", choices.size() > 1 ? "one of " : "", fmt::join(choices, "\", \""));
  require(holds<std::string>(key) || (fallback && document_->ask(key) == nullptr), key, expected);
  std::string value = get<std::string>(key, fallback.value_or(""));
  if (const auto nearest = detail::nearest_name(value, choices); nearest && choices.size() > 1) {
    expected += fmt::format("; did you mean \"{}\"?", *nearest);
  }
  require(std::ranges::count(choices, value) > 0, key, expected);
  return value;
}

fs::path Config::path(std::string_view key) const {
  const std::scoped_lock lock(document_->mutex);
  const std::string text = find<std::string>(key).value_or("");
  require(!text.empty() && text.find('\0') == std::string::npos, key, "a path");
  Document::Entry& entry = *document_->ask(key);
  fs::path path = resolve(text, entry.typed ? document_->current_folder : document_->file_folder);
  // Between double quotes, the \t of a path from Windows has become a tab.
  if (std::error_code fault; text.find_first_of("\\\b\t\n\f\r") != std::string::npos && !fs::exists(path, fault)) {
    document_->refuse(key, "a path with / between its folders");
  }
  require(path.is_absolute(), key, "an absolute path, since the current folder has been removed");
  require(detail::is_utf8(path.native()), key, "a path whose folders all have names in UTF-8");
  entry.value = {path.string()};
  return path;
}

template <class T>
bool Config::holds(std::string_view key) const {
  const std::scoped_lock lock(document_->mutex);
  const Document::Entry* const entry = document_->ask(key);
  return entry != nullptr && detail::TomlCast<T>::from(entry->value).has_value();
}

void Config::require(bool valid, std::string_view key, std::string_view expected) const {
  const std::scoped_lock lock(document_->mutex);
  if (!valid) document_->refuse(key, expected);
}

template <class T>
void Config::set(std::string_view key, T value) {  // NOLINT(performance-unnecessary-value-param): strings move.
  const std::scoped_lock lock(document_->mutex);
  document_->known.emplace(key);
  document_->entries[std::string(key)] = {.value = detail::TomlCast<T>::to(std::move(value))};
}

void Config::reject_unknown_keys() const {
  const std::scoped_lock lock(document_->mutex);
  const std::vector<std::string> unknown = document_->unknown_keys();
  if (unknown.empty()) return;
  const auto& entries = document_->entries;
  const std::string& key = *std::ranges::min_element(unknown, {}, [&](auto& name) { return entries.at(name).line; });
  throw InputError(fmt::format("{}: unknown key {}; {}", document_->place(entries.at(key)), key,
                               advice_on_unknown(key, {document_->known.begin(), document_->known.end()})));
}

std::map<std::string, std::string> Config::entries() const {
  const std::scoped_lock lock(document_->mutex);
  std::map<std::string, std::string> spelt;
  for (const auto& [key, entry] : document_->entries) spelt[key] = detail::spell(entry.value);
  return spelt;
}

std::string Config::to_toml() const {
  std::map<std::string, std::string> sections;
  for (const auto& [key, value] : entries()) {
    const auto [section, name] = split_key(key);
    sections[section] += fmt::format("{} = {}\n", name, value);
  }
  std::string text;
  for (const auto& [section, lines] : sections) {
    if (!section.empty()) text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", section);
    text += lines;
  }
  return text;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define TROUPE_CONFIG_TYPE(T)                                        \
  template std::optional<T> Config::find<T>(std::string_view) const; \
  template T Config::get<T>(std::string_view) const;                 \
  template T Config::get<T>(std::string_view, T) const;              \
  template bool Config::holds<T>(std::string_view) const;            \
  template void Config::set<T>(std::string_view, T)
// NOLINTEND(bugprone-macro-parentheses)

TROUPE_CONFIG_TYPE(bool);
TROUPE_CONFIG_TYPE(int);
TROUPE_CONFIG_TYPE(std::int64_t);
TROUPE_CONFIG_TYPE(double);
TROUPE_CONFIG_TYPE(std::string);
TROUPE_CONFIG_TYPE(std::vector<std::int64_t>);
TROUPE_CONFIG_TYPE(std::vector<double>);
TROUPE_CONFIG_TYPE(std::vector<std::string>);

}  // namespace troupe
