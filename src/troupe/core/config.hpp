#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// A job file. It remembers each key that was asked for, with its default, so that it can tell which keys nobody knows
/// and write the job out in full. Keys are dotted, as in "train.batch". Every fault is an InputError that names the
/// file, line and key. Copies share one file.
///
/// T is bool, int, std::int64_t, double, std::string, or a std::vector of std::int64_t, double or std::string.
class Config {
 public:
  /// Reads a file, then applies each "section.key=value" of `overrides`.
  static Config load(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

  /// As `load`, for text that stands for `file`, which is not opened.
  static Config parse(std::string_view text, const std::filesystem::path& file = "job.toml",
                      const std::vector<std::string>& overrides = {});

  /// The value of a key that may be left out.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  /// The value of a key that must be there.
  template <class T>
  T get(std::string_view key) const;

  template <class T>
  T get(std::string_view key, T fallback) const;

  /// A string that is one of `choices`. Without a fallback the key must be there.
  std::string choice(std::string_view key, const std::vector<std::string>& choices,
                     const std::optional<std::string>& fallback = {}) const;

  /// An absolute path. A relative one starts at the job file, or at the current folder if it came as an override.
  std::filesystem::path path(std::string_view key) const;

  /// Whether the key is there and holds a T: for keys that take values of several types.
  template <class T>
  bool holds(std::string_view key) const;

  /// Unless `valid`, throws as in `job.toml:12: train.batch is 0, expected at least 1`.
  void require(bool valid, std::string_view key, std::string_view expected) const;

  /// Gives a key a value that was chosen for it.
  template <class T>
  void set(std::string_view key, T value);

  /// Throws for the first key that nobody has asked for, and suggests the nearest one that somebody has.
  void reject_unknown_keys() const;

  /// Each key with its value as TOML spells it, defaults included and paths absolute.
  std::map<std::string, std::string> entries() const;

  /// `entries` as a job file.
  std::string to_toml() const;

 private:
  struct Document;
  explicit Config(std::shared_ptr<Document> document) : document_(std::move(document)) {}

  std::shared_ptr<Document> document_;
};

}  // namespace troupe
