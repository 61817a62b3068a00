#pragma once

#include <string>
#include <string_view>

namespace troupe::detail {

/// `text` as one field of a CSV file, in quotes where it needs them. What a spreadsheet would run as a formula gets an
/// apostrophe in front; all else stays as it is written.
std::string csv_field(std::string_view text);

}  // namespace troupe::detail
