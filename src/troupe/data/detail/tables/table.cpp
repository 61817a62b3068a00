#include "troupe/data/detail/tables/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/footer.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// A file with so many broken rows is no table, and reading on would only take time.
constexpr std::size_t most_broken_rows = 1000;

bool repeats(const Fields& row, const Fields& names) {
  if (names.size() < 2 || row.width() != names.size()) return false;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (row[i].size() != names[i].size() || folded(row[i]) != folded(names[i])) return false;
  }
  return true;
}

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

/// Of a file that has no lines, whose names we have written ourselves. They are in no row.
Header header_of_rows(std::string_view text) {
  Header header{.below = {.rest = text, .separator = ',', .next_line = 0, .counts_rows = true}};
  header.below.next(header.names);
  return header;
}

std::string_view name_of(char separator) {
  return separator == ',' ? "a comma" : separator == ';' ? "a semicolon" : separator == '|' ? "a bar" : "a tab";
}

}  // namespace

Table::Table(const TableFile& file, std::span<const std::string> wanted, const TableOptions& options) : Table(file) {
  const Header header = file.places == Places::rows ? header_of_rows(file.text) : find_header(file.text, wanted);
  if (header.matches == 0) {  // A fault in the first row may be what hides the names.
    Records records{.rest = file.text,
                    .separator = header.below.separator == no_separator ? ',' : header.below.separator};
    if (Fields row; !records.next(row)) throw InputError(fmt::format("{}: is empty", file.origin));
    if (!records.fault.empty()) refuse_line(records.line, records.fault);
  }
  separator_ = header.below.separator;
  header_line_ = header.below.line;
  for (std::size_t i = 0; i < header.names.width(); ++i) add_column(header.names[i]);
  for (const std::string& name : wanted) find_column(name);
  refuse_faults();
  read_rows(header, options);
  if (rows() == 0) refuse_faults();
  if (rows() == 0) refuse_header("there are no rows below this header");
  report_rows_above(file.text, header);
}

Table Table::of_lines(const TableFile& file, std::string_view name) {
  Table table(file);
  std::string_view text = file.text;
  table.add_column(name);
  for (std::uint32_t line = 1; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    if (end > longest_row)
      table.refuse_line(line, fmt::format("this line is longer than the limit of {} bytes", longest_row));
    if (const std::string_view cell = trimmed(text.substr(0, end)); !cell.empty()) {
      table.cells_.push_back(cell);
      table.lines_.push_back(line);
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (table.rows() == 0) throw InputError(fmt::format("{}: is empty", file.origin));
  return table;
}

void Table::add_column(std::string_view name) {
  if (name.size() > longest_name) {
    refuse_header(fmt::format("the name {} is longer than the limit of {} bytes", shown(name), longest_name));
  }
  by_folded_name_.emplace(folded(name), names_.size());
  names_.push_back(composed(name));
}

/// It has numbers where the first row has them, and either some of those, or a value that a row has too.
bool Table::resembles_data(const Fields& row) const {
  if (row.width() != columns()) return false;
  bool telling = false;
  for (std::size_t column = 0; column < columns(); ++column) {
    if (row[column].empty() || cell(0, column).empty()) continue;
    const bool is_number = parse_any_number(row[column]).has_value();
    if (is_number != parse_any_number(cell(0, column)).has_value()) return false;
    telling = telling || is_number;
    for (std::size_t other = 0; !telling && other < std::min<std::size_t>(rows(), 1000); ++other) {
      telling = cell(other, column) == row[column];
    }
  }
  return telling;
}

/// Sorting a table can move its header down among the rows, which must not pass for a title.
void Table::report_rows_above(std::string_view text, const Header& header) {
  Records records{.rest = text, .separator = separator_};
  Fields row;
  std::size_t full = 0;
  std::size_t alike = 0;
  for (std::size_t i = 0; i < header.rows_above && records.next(row); ++i) {
    full += row.width() == columns() ? 1 : 0;
    alike += resembles_data(row) ? 1 : 0;
  }
  if (header.rows_above > 0)
    notes_.push_back(fmt::format("skipped what stands above the header in line {}", header_line_));
  if (full <= 5 && alike == 0) return;
  report_header(fmt::format("this is the header, but {} like data; move it to the top, or remove what is above",
                            full == 1 ? "a row above it looks" : fmt::format("{} rows above it look", full)));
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

void Table::read_rows(const Header& header, const TableOptions& options) {
  std::vector<Row> last;  // Only the end of the file shows whether they are data.
  std::vector<std::pair<std::uint32_t, std::size_t>> longer;
  std::vector<std::string> subtotals;
  std::size_t group = 0;  // The first row since the last subtotal.
  const auto take = [&](const Row& row) {
    if (!options.keeps_footer && is_subtotal(*this, row, group, options)) {
      subtotals.push_back(std::to_string(row.line));
      group = rows();
    } else if (add_row(row) && row.fields.size() > header.names.size()) {
      longer.emplace_back(row.line, row.fields.size());
    }
  };
  Records records = header.below;
  std::size_t count = 0;
  Row row;
  for (std::uint32_t next_line = records.next_line; records.next(row.fields); next_line = records.next_line) {
    if (records.fault.empty() && repeats(row.fields, names_)) continue;  // As where files have been joined.
    if (row.fields.size() == 1 && row.fields[0] == "```") continue;      // The end of a table from Markdown.
    row.line = records.line;
    row.fault = records.fault;
    row.follows_gap = records.line > next_line;
    if (count < longest_footer) last.emplace_back();
    std::swap(row, last[count % longest_footer]);
    if (count++ >= longest_footer) take(row);
  }
  if (count > longest_footer) std::rotate(last.begin(), last.begin() + (count % longest_footer), last.end());
  for (std::span<const Row> rest = last; !rest.empty(); rest = rest.subspan(1)) {
    if (!options.keeps_footer && is_footer(*this, rest, options)) {
      notes_.push_back(fmt::format("skipped a total or footer from line {} on", rest[0].line));
      break;
    }
    take(rest[0]);
  }
  if (!subtotals.empty()) notes_.push_back("skipped the subtotals in line " + listed(subtotals));
  // A separator too many shifts the fields after it, so one may end each row, but not just some.
  const auto is_like_first = [&](const auto& other) { return other.second == longer[0].second; };
  if (longer.size() == rows() && std::ranges::all_of(longer, is_like_first)) return;
  for (const auto& [line, fields] : longer) report_count(line, fields);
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
