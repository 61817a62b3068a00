#pragma once

#include <span>
#include <string>
#include <vector>

namespace troupe::monitoring {

/// Rows of equal length. The first row and the first column have the names of the others.
using TextTable = std::vector<std::vector<std::string>>;

/// For a terminal: a line a row, or a line a column if the rows are too wide and that is narrower. Control characters
/// are spelt out.
std::string lay_out(TextTable table);

/// Cuts long cells down to the part where they begin to differ.
void shorten(std::span<std::string> cells);

/// Any text as one line without control characters.
std::string on_one_line(std::string_view text);

}  // namespace troupe::monitoring
