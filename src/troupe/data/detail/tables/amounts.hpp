#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe::detail::csv {

/// A number as people write one, such as $1,250.00, 4.2 kg, 12,- or (5).
struct Amount {
  std::string_view figure;  ///< What `parse_number` reads, with one decimal mark or both.
  std::string unit;         ///< Folded, and in the singular. It may be empty.
  bool is_money = false;
  bool is_negated = false;  ///< By brackets, or by a minus sign that is no part of the figure.
};

/// Only a currency may stand before the figure, since "A12" and "Room 5" are names.
std::optional<Amount> parse_amount(std::string_view text);

}  // namespace troupe::detail::csv
