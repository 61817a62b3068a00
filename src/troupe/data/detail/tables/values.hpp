#pragma once

// What a single cell may spell.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe::detail::csv {

/// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view text);

/// With accents joined to their letters (Unicode's NFC).
std::string composed(std::string_view text);

/// What is left to compare when letter case, the forms of letters (NFKC) and the kind and number of spaces do not
/// count.
std::string folded(std::string_view text);

/// In quotes and on one line, cut short if need be: for a message.
std::string shown(std::string_view text);

/// The first dozen with commas between them, and how many more there are.
std::string listed(std::span<const std::string> items);

/// A number with this decimal mark, of at most 1e30. It may have its thousands set apart, an exponent or a percent
/// sign.
std::optional<double> parse_number(std::string_view text, char decimal);

/// The number with a decimal point, or else with a decimal comma.
std::optional<double> parse_any_number(std::string_view text);

/// Whether it is a number but for a currency, a unit, brackets or a minus sign at its end.
bool resembles_number(std::string_view text);

/// Whether it is a date in any order of its parts.
bool resembles_date(std::string_view text);

}  // namespace troupe::detail::csv
