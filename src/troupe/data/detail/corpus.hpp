#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail {

/// The name decides.
bool is_json_lines(const std::filesystem::path& file);

/// Documents in files. Every fault is an InputError that names the file, and the line if there is one.
struct Corpus {
  /// Lists a file, or all in a folder and below it.
  Corpus(std::filesystem::path where, std::string text_field);

  /// Hands each document to `take` in pieces of UTF-8, with its file, and then calls `finish`. Memory stays bounded.
  void read(const std::function<void(std::string_view, const std::filesystem::path&)>& take,
            const std::function<void()>& finish) const;

  std::filesystem::path path;
  std::string field;  ///< Of JSON Lines.
  std::vector<std::filesystem::path> files;
};

}  // namespace troupe::detail
