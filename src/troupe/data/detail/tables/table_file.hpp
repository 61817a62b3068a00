#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/data/detail/tables/faults.hpp"

namespace troupe::detail::csv {

constexpr std::size_t largest_table = std::size_t{1} << 31;  ///< In bytes, once unpacked.

/// A table as UTF-8 text with separators, however it was saved.
struct TableFile {
  std::string origin;
  std::string text;
  std::string encoding;            ///< Empty for Unicode.
  std::vector<std::string> notes;  ///< What a person should know of how it was read.
  Places places = Places::lines;
  std::optional<double> share_read;  ///< While it is streamed, if that is known.
};

/// `encoding`, if given, is that of a file which is not Unicode. Of a workbook it reads the first sheet with the most
/// of the `wanted` columns.
TableFile read_table_file(const std::filesystem::path& path, const std::string& encoding,
                          std::span<const std::string> wanted);

/// Takes the file so far, and removes the text that it has used.
using TakeText = std::function<void(TableFile& file, bool is_end)>;

/// The same for a file of any size. `take` is called at its end, and before that whenever its text is well longer than
/// a row can be. A workbook comes whole.
void stream_table_file(const std::filesystem::path& path, const std::string& encoding,
                       std::span<const std::string> wanted, const TakeText& take);

}  // namespace troupe::detail::csv
