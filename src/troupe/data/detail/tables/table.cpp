#include "troupe/data/detail/tables/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/data/detail/tables/table_reader.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// A file with so many broken rows is no table, and reading on would only take time.
constexpr std::size_t most_broken_rows = 1000;

/// Whether a field's tabs and line breaks cut it into rows that have numbers where its own row has them.
bool holds_rows(const Fields& row, std::size_t field, std::size_t columns) {
  std::string_view rest = row[field];
  for (std::size_t column = field;; column = (column + 1) % columns) {
    const std::size_t end = rest.find_first_of("\t\n");
    if (end == std::string_view::npos) return column == field;
    const bool is_alike = column == field || parse_any_number(rest.substr(0, end)).has_value() ==
                                                 parse_any_number(row[column]).has_value();
    if (!is_alike || (rest[end] == '\n') != (column + 1 == columns)) return false;
    rest.remove_prefix(end + 1);
  }
}

std::string_view name_of(char separator) {
  return separator == ',' ? "a comma" : separator == ';' ? "a semicolon" : separator == '|' ? "a bar" : "a tab";
}

Table whole_table(const TableFile& file, std::span<const std::string> wanted, const TableOptions& options) {
  TableReader reader(file, wanted, options);
  reader.read(file.text, /*is_end=*/true);
  return reader.take_rest();
}

}  // namespace

Table::Table(const TableFile& file, std::span<const std::string> wanted, const TableOptions& options)
    : Table(whole_table(file, wanted, options)) {}

Table Table::of_lines(const TableFile& file, std::string_view text, std::string_view name, std::uint32_t first_line) {
  Table table(file);
  table.add_column(name);
  for (std::uint32_t line = first_line; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    if (end > longest_row)
      table.refuse_line(line, fmt::format("this line is longer than the limit of {} bytes", longest_row));
    if (const std::string_view cell = trimmed(text.substr(0, end)); !cell.empty()) {
      table.cells_.push_back(cell);
      table.lines_.push_back(line);
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return table;
}

void Table::add_column(std::string_view name) {
  if (name.size() > longest_name) {
    refuse_header(fmt::format("the name {} is longer than the limit of {} bytes", shown(name), longest_name));
  }
  by_folded_name_.emplace(folded(name), names_.size());
  names_.push_back(composed(name));
}

Table Table::take_first(std::size_t count) {
  Fields cells = std::exchange(cells_, {});
  Table first = *this;
  first.lines_.resize(count);
  lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(count));
  for (std::size_t cell = count * columns(); count > 0 && cell < cells.size(); ++cell) cells_.push_back(cells[cell]);
  (count > 0 ? first.cells_ : cells_) = std::move(cells);
  rows_before_ += count;
  return first;
}

/// Where nothing is quoted, a text that begins with a quotation mark and a later one that ends with one pass for a
/// single field, which then holds the separators of all rows between. Among commas that could as well be prose.
void Table::report_swallowed_rows(const Fields& row, std::uint32_t line) const {
  for (std::size_t i = 0; separator_ == '\t' && columns() > 1 && i < columns(); ++i) {
    if (row[i].find('\n') == std::string_view::npos || !holds_rows(row, i, columns())) continue;
    faults_.add(line,
                fmt::format(R"(a quotation mark here seems to join {} rows into one; put a text that begins with )"
                            R"(one into quotes, and write " in it as "")",
                            std::ranges::count(row[i], '\n') + 1));
  }
}

bool Table::add_row(const Row& row) {
  if (!row.fault.empty()) {
    faults_.add(row.line, row.fault);
  } else if (row.fields.size() < columns() || row.fields.width() > columns()) {
    report_count(row.line, row.fields.size());
  } else {
    report_swallowed_rows(row.fields, row.line);
    for (std::size_t i = 0; i < columns(); ++i) cells_.push_back(row.fields[i]);
    lines_.push_back(row.line);
    return true;
  }
  if (faults_.count() >= most_broken_rows) refuse_line(row.line, "the rest of the file was not looked at");
  return false;
}

void Table::report_count(std::uint32_t line, std::size_t fields) const {
  faults_.add(
      line, fmt::format("this row has {} field{}, but the header in line {} has {}; {}", fields, fields == 1 ? "" : "s",
                        header_line_, columns(),
                        fields < columns() ? "complete it or remove it"
                                           : fmt::format("a value that holds {} needs quotes", name_of(separator_))));
}

bool Table::has_column(std::string_view name) const { return by_folded_name_.contains(folded(name)); }

std::vector<std::size_t> Table::columns_named(std::string_view name) const {
  std::vector<std::size_t> alike;
  std::vector<std::size_t> exact;
  const std::string spelling = composed(trimmed(name));
  for (auto [entry, end] = by_folded_name_.equal_range(folded(name)); entry != end; ++entry) {
    (names_[entry->second] == spelling ? exact : alike).push_back(entry->second);
  }
  if (!exact.empty() || !alike.empty()) return exact.empty() ? alike : exact;
  std::vector<std::string> names;
  std::string list;
  for (std::size_t i = 0; i < columns(); ++i) {
    names.emplace_back(names_[i]);
    if (i <= 12) list += (i == 0 ? "" : ", ") + (i < 12 ? shown(names_[i]) : "...");
  }
  const auto nearest = nearest_name(name, names);
  report_header(fmt::format("there is no column {}; {}", shown(name),
                            nearest ? fmt::format("did you mean {}?", shown(*nearest))
                                    : "if this row is the header, the columns are " + list));
  return {};
}

std::optional<std::size_t> Table::find_column(std::string_view name) const {
  const std::vector<std::size_t> found = columns_named(name);
  if (found.size() > 1) {
    report_header(
        fmt::format("columns {} and {} are both named {}; rename one", found[0] + 1, found[1] + 1, shown(name)));
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

std::size_t Table::column(std::string_view name) const {
  const auto found = find_column(name);
  if (!found) faults_.refuse();
  return *found;
}

void Table::report(std::size_t row, std::size_t column, std::string_view fault) const {
  const std::string_view value = cell(row, column);
  faults_.add(line(row),
              fmt::format("column {} ", name(column).empty() ? std::to_string(column + 1) : shown(name(column))),
              value.empty() ? "is empty" : "holds " + shown(value), fmt::format(", {}", fault));
}

void Table::refuse_faults() const {
  if (faults_.count() > 0) faults_.refuse();
}

void Table::refuse_line(std::uint32_t line, std::string_view fault) const {
  faults_.add(line, std::string(fault));
  faults_.refuse();
}

}  // namespace troupe::detail::csv
