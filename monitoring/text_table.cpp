#include "monitoring/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ftxui/screen/string.hpp>
#include <numeric>

#include "troupe/core/detail/terminal.hpp"

namespace troupe::monitoring {
namespace {

constexpr std::size_t longest_cell = 44;  ///< In bytes.
constexpr int widest_table = 120;
constexpr int column_gap = 2;

std::size_t start_of_letter(std::string_view text, std::size_t place) {
  while (place > 0 && place < text.size() && (text[place] & 0xC0) == 0x80) --place;
  return std::min(place, text.size());
}

std::vector<int> column_widths(const TextTable& table) {
  std::vector<int> widths(table.front().size());
  for (const std::vector<std::string>& row : table) {
    std::ranges::transform(row, widths, widths.begin(), [](const std::string& cell, int width) {
      return std::max(ftxui::string_width(cell) + column_gap, width);
    });
  }
  return widths;
}

int width_of(const TextTable& table) {
  const std::vector<int> widths = column_widths(table);
  return std::reduce(widths.begin(), widths.end()) - column_gap;
}

TextTable turned(const TextTable& table) {
  TextTable columns(table.front().size());
  for (const std::vector<std::string>& row : table) {
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  return columns;
}

}  // namespace

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : detail::without_controls(text)) {
    letter == '\n' ? line += "\\n" : letter == '\t' ? line += "\\t" : line += letter;
  }
  return line;
}

/// Of paths and lists, the start is often the same in all.
void shorten(std::span<std::string> cells) {
  constexpr std::size_t context = 12;
  const std::string longest = std::ranges::max(cells, {}, &std::string::size);
  std::size_t shared = longest.size();
  for (const std::string& cell : cells) {
    if (cell.size() <= longest_cell) continue;
    shared = std::min<std::size_t>(shared, std::ranges::mismatch(cell, longest).in1 - cell.begin());
  }
  for (std::string& cell : cells) {
    if (cell.size() <= longest_cell) continue;
    const std::size_t begin =
        start_of_letter(cell, std::min(std::max(shared, context) - context, cell.size() - longest_cell));
    const std::size_t end = start_of_letter(cell, begin + longest_cell + 3);
    cell = fmt::format("{}{}{}", begin > 0 ? "…" : "", cell.substr(begin, end - begin), end < cell.size() ? "…" : "");
  }
}

std::string lay_out(TextTable table) {
  for (std::vector<std::string>& row : table) std::ranges::transform(row, row.begin(), on_one_line);
  if (width_of(table) > std::max(widest_table, width_of(turned(table)))) table = turned(table);

  const std::vector<int> widths = column_widths(table);
  std::string text;
  for (const std::vector<std::string>& row : table) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text.append(row[i]).append(widths[i] - ftxui::string_width(row[i]), ' ');
    }
    text += row.back() + "\n";
  }
  return text;
}

}  // namespace troupe::monitoring
