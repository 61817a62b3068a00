#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "troupe/data/detail/tables/faults.hpp"
#include "troupe/data/detail/tables/header.hpp"
#include "troupe/data/detail/tables/table_file.hpp"

namespace troupe::detail::csv {

/// A record below the header, which may or may not be data.
struct Row {
  Fields fields;
  std::uint32_t line = 0;
  std::string fault;
  bool follows_gap = false;  ///< Whether an empty row stands above it.
};

struct TableOptions {
  std::vector<std::string> texts;  ///< Columns of prose, whose words say nothing about their row.
  bool keeps_footer = false;       ///< Whether totals are rows like any other, as in the first edition.

  /// Whether a cell is known to be data, though it may read like the start of a footer.
  std::function<bool(std::string_view)> is_data = [](std::string_view /*cell*/) { return false; };
};

/// The cells of a file, trimmed, under the names of their columns. There is at least one row. It gathers the file's
/// faults as they are reported, so whoever reads it ends with `refuse_faults`.
class Table {
 public:
  /// Throws an InputError unless it has the `wanted` columns. A row that does not fit the header is reported.
  Table(const TableFile& file, std::span<const std::string> wanted, const TableOptions& options);

  /// A table of one column, with a row for each line of `text` that is not empty. There may be none.
  static Table of_lines(const TableFile& file, std::string_view text, std::string_view name, std::uint32_t first_line);

  char separator() const { return separator_; }
  std::size_t rows() const { return lines_.size(); }
  std::size_t rows_before() const { return rows_before_; }  ///< In earlier parts of the file.
  std::size_t columns() const { return names_.size(); }
  const std::string& encoding() const { return encoding_; }
  const std::vector<std::string>& notes() const { return notes_; }

  /// It may be empty.
  std::string_view name(std::size_t column) const { return names_[column]; }
  std::string_view cell(std::size_t row, std::size_t column) const { return cells_[(row * columns()) + column]; }
  std::uint32_t line(std::size_t row) const { return lines_[row]; }
  std::string before_line() const { return faults_.before_line(); }

  bool has_column(std::string_view name) const;

  /// The columns that have exactly this name, or else have it in another letter case. Reports it if there is none.
  std::vector<std::size_t> columns_named(std::string_view name) const;

  /// Unless there is just one, the first reports that, and the second throws.
  std::optional<std::size_t> find_column(std::string_view name) const;
  std::size_t column(std::string_view name) const;

  /// As in `train.csv:212: column "age" holds "12O", ` followed by `fault`.
  void report(std::size_t row, std::size_t column, std::string_view fault) const;
  void report_header(std::string fault) const { faults_.add(header_line_, std::move(fault)); }

  /// Throws an InputError with all that has been reported, if there is anything.
  void refuse_faults() const;

  /// For a fault that makes reading on pointless.
  [[noreturn]] void refuse_header(std::string_view fault) const { refuse_line(header_line_, fault); }

 private:
  friend class TableReader;

  explicit Table(const TableFile& file)
      : encoding_(file.encoding), notes_(file.notes), faults_(file.origin, file.places) {}

  void add_column(std::string_view name);
  bool add_row(const Row& row);
  Table take_first(std::size_t count);
  void report_swallowed_rows(const Fields& row, std::uint32_t line) const;
  void report_count(std::uint32_t line, std::size_t fields) const;
  [[noreturn]] void refuse_line(std::uint32_t line, std::string_view fault) const;

  std::string encoding_;
  std::vector<std::string> notes_;
  mutable Faults faults_;
  char separator_ = no_separator;
  std::uint32_t header_line_ = 1;
  Fields names_;
  std::multimap<std::string, std::size_t> by_folded_name_;
  Fields cells_;
  std::vector<std::uint32_t> lines_;
  std::size_t rows_before_ = 0;
};

}  // namespace troupe::detail::csv
