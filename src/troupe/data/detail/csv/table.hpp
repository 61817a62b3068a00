#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "troupe/data/detail/csv/records.hpp"

namespace troupe::detail::csv {

/// The text of a file in any encoding. Throws an InputError beyond the limit of its size.
std::string read_text(const std::filesystem::path& file);

/// The row that names the columns. It tells the separator too, and what stands above it is a title.
struct Header {
  Fields names;
  Records below;
  std::size_t matches = 0;  ///< How many of the wanted names it has.
  std::size_t rows_above = 0;
};

/// Of the first rows, under any separator, the one that has the most of the `wanted` names.
Header find_header(std::string_view text, std::span<const std::string> wanted);

/// The cells of a file, trimmed, under the names of their columns. There is at least one row.
class Table {
 public:
  /// Throws an InputError unless it has the `wanted` columns, and every row fits the header.
  Table(std::string_view text, std::string origin, std::span<const std::string> wanted);

  /// A table of one column, with a row for each line that is not empty.
  static Table of_lines(std::string_view text, std::string origin, std::string_view name);

  char separator() const { return separator_; }
  std::size_t rows() const { return lines_.size(); }
  std::size_t columns() const { return names_.size(); }

  /// It may be empty.
  std::string_view name(std::size_t column) const { return names_[column]; }
  std::string_view cell(std::size_t row, std::size_t column) const { return cells_[(row * columns()) + column]; }
  std::uint32_t line(std::size_t row) const { return lines_[row]; }

  /// The columns that have exactly this name, or else have it in another letter case. Throws if there is none.
  std::vector<std::size_t> columns_named(std::string_view name) const;

  /// Throws unless there is just one.
  std::size_t column(std::string_view name) const;

  /// Throws as in `train.csv:212: column "age" holds "n/a", ` followed by `fault`.
  [[noreturn]] void refuse(std::size_t row, std::size_t column, std::string_view fault) const;

  [[noreturn]] void refuse_line(std::uint32_t line, std::string_view fault) const;
  [[noreturn]] void refuse_header(std::string_view fault) const { refuse_line(header_line_, fault); }

 private:
  explicit Table(std::string origin) : origin_(std::move(origin)) {}

  void add_column(std::string_view name);
  void refuse_rows_above(std::string_view text, const Header& header) const;
  bool resembles_data(const Fields& row) const;
  void refuse_swallowed_rows(const Fields& row, std::uint32_t line) const;
  void read_rows(const Header& header);

  std::string origin_;
  char separator_ = no_separator;
  std::uint32_t header_line_ = 1;
  Fields names_;
  std::multimap<std::string, std::size_t> by_folded_name_;
  Fields cells_;
  std::vector<std::uint32_t> lines_;
};

}  // namespace troupe::detail::csv
