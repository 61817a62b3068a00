#pragma once

// What a whole column means: numbers, dates or names.

#include <optional>

#include "troupe/data/detail/tables/dates.hpp"
#include "troupe/data/detail/tables/table.hpp"

namespace troupe::detail::csv {

enum class Kind { number, date, category };

/// Of a preparation. The first edition makes format 1, and learns it by the rules of its time.
constexpr int latest_format = 2;

/// What the job says of how values are written.
struct Conventions {
  int format = latest_format;
  std::vector<std::string> missing;  ///< Folded.
  std::optional<char> decimal;
  std::optional<DateOrder> date_order;
  std::string encoding;  ///< Of files that are not Unicode, if it is known.

  bool is_missing(std::string_view cell) const;
};

/// Whether it is a word such as "n/a" or "-", which among numbers and dates is as an empty cell.
bool stands_for_nothing(std::string_view cell);

/// What most of a column's values are or resemble; nothing if it has none. A stray value is left for `Numbers` to
/// report.
std::optional<Kind> kind_of(const Table& table, std::size_t column, const Conventions& conventions);

}  // namespace troupe::detail::csv
