#pragma once

// Dates and times as numbers of days. Howard Hinnant's date library reads them, in the format that their shape
// suggests.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "troupe/data/csv.hpp"

namespace troupe::detail::csv {

using data::DateOrder;

/// As `data.date_order` and a preparation spell each DateOrder.
inline const std::vector<std::string> order_names = {"day-first", "month-first", "year-first"};

/// The days since 1970 of a date or a month, perhaps with a time and a zone; or the part of a day that a time is. One
/// such as 01/02/2024 needs an `order`.
std::optional<double> parse_date(std::string_view text, std::optional<DateOrder> order = {});

/// Whether it is one in any order.
bool is_date(std::string_view text);

/// The orders in which most of these cells are dates. Hardly anyone writes the year first with two digits, so that
/// order counts only if it is `usual`, or brings the dates closer together than the others do.
std::vector<DateOrder> fitting_orders(std::span<const std::string_view> cells, std::optional<DateOrder> usual);

/// The inverses of `parse_date`, to the millisecond.
std::string date_text(double days);
std::string time_text(double days);

}  // namespace troupe::detail::csv
