#pragma once

#include "troupe/data/detail/tables/table.hpp"

namespace troupe::detail::csv {

/// Sorts the records of a file into header, data, totals and faults. The text may come in pieces, and the rows may be
/// taken in parts.
class TableReader {
 public:
  /// Finds the header in the start of a file. Throws an InputError unless it has the `wanted` columns.
  TableReader(const TableFile& file, std::span<const std::string> wanted, TableOptions options);

  /// Returns how many bytes it has used. The next text must begin with the others.
  std::size_t read(std::string_view text, bool is_end);

  /// The rows so far, less the last ones, by which totals are recognised. There may be none.
  Table take_part();

  /// The remaining rows, of which there is at least one, and the notes on the whole file.
  Table take_rest();

 private:
  void take(const Row& row);
  void check_longer_rows();
  void check_rows_above();

  TableOptions options_;
  Table table_;
  Records records_;
  std::size_t header_bytes_ = 0;  ///< Which the next text begins with.
  std::size_t header_fields_ = 0;
  std::vector<Fields> above_;
  bool has_title_ = false;

  std::vector<Row> last_;  ///< A ring. Only the end of the file shows whether they are data.
  std::size_t records_read_ = 0;
  std::uint32_t next_line_ = 0;  ///< The one after the last record.

  std::size_t group_ = 0;  ///< The first row since the last subtotal.
  std::vector<std::string> subtotals_;

  std::vector<std::pair<std::uint32_t, std::size_t>>
      longer_;                   ///< Lines with more fields than the header, and how many.
  std::size_t longer_rows_ = 0;  ///< Those of earlier parts included.
};

}  // namespace troupe::detail::csv
