#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail {

/// Documents in files. Every fault is an InputError that names the file, and the line if there is one.
struct Corpus {
  /// Tables are no running text, though they may hold conversations.
  enum class Tables { refused, taken };

  /// Lists a file, or all in a folder and below it but for those that describe it, such as a README.
  Corpus(std::filesystem::path where, std::string text_field, std::string named_encoding = {},
         Tables tables = Tables::refused);

  /// Drops the files that are also in `valid`, under whatever name.
  void leave_out(const Corpus& valid);

  /// The size of all its files, as they lie on the disk.
  std::uintmax_t bytes() const;

  /// Whether any file holds records with fields.
  bool has_json() const;

  /// Hands each document that is not empty to `take` in pieces of UTF-8, with its file, and then calls `finish`. Memory
  /// stays bounded. Returns notes on what the files held, which name no path.
  std::vector<std::string> read(const std::function<void(std::string_view, const std::filesystem::path&)>& take,
                                const std::function<void()>& finish) const;

  std::filesystem::path path;
  std::string field;     ///< Of JSON, or a column of Parquet.
  std::string encoding;  ///< As a TextReader takes it.
  std::vector<std::filesystem::path> files;
  std::vector<std::string> notes;  ///< On the files that were left out.
};

/// As in "1 file" and "2 files".
std::string counted_noun(std::int64_t count, std::string_view noun);

}  // namespace troupe::detail
