#pragma once

#include <string>
#include <string_view>

namespace troupe::detail {

/// `text` as one field of a CSV file, in quotes where it needs them. What a spreadsheet would take for a formula, a
/// date or a number that it spells otherwise gets an apostrophe in front. Small whole numbers stay as they are.
std::string csv_field(std::string_view text);

}  // namespace troupe::detail
