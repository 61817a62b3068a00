#pragma once

#include "troupe/data/detail/tables/table.hpp"

namespace troupe::detail::csv {

constexpr std::size_t longest_footer = 12;   ///< In rows.
constexpr std::size_t longest_group = 1000;  ///< So that many rows which say "total" take no long search each.

/// Whether the last `rows` of a file are all totals of the table above them, or remarks such as "Exported on 3 March".
bool is_footer(const Table& above, std::span<const Row> rows, const TableOptions& options);

/// Whether a row such as "Subtotal" or "North total" adds up the table's rows from `first` on.
bool is_subtotal(const Table& above, const Row& row, std::size_t first, const TableOptions& options);

}  // namespace troupe::detail::csv
