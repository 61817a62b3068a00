#include "troupe/data/detail/csv/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/csv/values.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::size_t largest_file = std::size_t{1} << 31;
constexpr std::size_t longest_name = 1024;
constexpr std::size_t last_header_row = 100;

/// How well a row would serve as the header. A title may hold a wanted name too, but it has fewer fields; and a text
/// that happens to fall apart into names is not followed by rows that do.
struct Merit {
  std::size_t matches = 0;
  bool fits_next_row = false;
  std::size_t names = 0;
  std::int64_t earliness = 0;

  auto operator<=>(const Merit&) const = default;
};

Merit merit_of(const Fields& row, const std::set<std::string>& wanted) {
  std::set<std::string> found;
  std::size_t filled = 0;
  std::size_t words = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (i == 0 || !row[i].empty()) ++filled;  // The column of row numbers often has no name.
    if (row[i].empty() || row[i].size() > longest_name) continue;
    if (row[i][0] >= 'A') ++words;
    if (std::string name = folded(row[i]); wanted.contains(name)) found.insert(std::move(name));
  }
  return {.matches = found.size(), .names = found.empty() ? words : filled};
}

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

std::string_view name_of(char separator) {
  return separator == ',' ? "a comma" : separator == ';' ? "a semicolon" : separator == '|' ? "a bar" : "a tab";
}

}  // namespace

std::string read_text(const std::filesystem::path& file) {
  const auto expect_within_limit = [&](std::uintmax_t size) {
    if (size > largest_file)
      throw InputError(fmt::format("{}: is larger than the limit of 2 GiB for a table", file.string()));
  };
  std::error_code is_pipe;
  if (const std::uintmax_t size = std::filesystem::file_size(file, is_pipe); !is_pipe) expect_within_limit(size);
  const std::string bytes = read_file(file, largest_file);
  for (const std::string_view start : {"PK\3\4", "\xD0\xCF\x11\xE0", "\x1F\x8B", "PAR1\x15"}) {
    if (!bytes.starts_with(start)) continue;
    throw InputError(
        fmt::format("{}: is a workbook, an archive or another binary file; save or unpack it as CSV", file.string()));
  }
  std::string text = decode_text(bytes, file.string());
  expect_within_limit(text.size());
  return text;
}

Header find_header(std::string_view text, std::span<const std::string> wanted) {
  std::set<std::string> names;
  for (const std::string& name : wanted) names.insert(folded(name));
  Header best;
  std::optional<Merit> best_merit;
  for (const char separator : {no_separator, ',', ';', '\t', '|'}) {
    Records records{.rest = text, .separator = separator};
    Fields row;
    Fields next_row;
    for (std::size_t above = 0; above < last_header_row && records.next(row); ++above) {
      if (!records.fault.empty()) continue;
      Merit merit = merit_of(row, names);
      Records ahead = records;
      merit.fits_next_row = merit.matches > 0 && ahead.next(next_row) && next_row.size() >= row.width();
      merit.earliness = -std::int64_t{records.line};
      if (best_merit && merit <= *best_merit) continue;
      best_merit = merit;
      best = {.names = row, .below = records, .matches = merit.matches, .rows_above = above};
    }
  }
  return best;
}

Table::Table(std::string_view text, std::string origin, std::span<const std::string> wanted)
    : Table(std::move(origin)) {
  const Header header = find_header(text, wanted);
  if (header.matches == 0) {  // A fault in the first row may be what hides the names.
    Records records{.rest = text, .separator = header.below.separator == no_separator ? ',' : header.below.separator};
    if (Fields row; !records.next(row)) throw InputError(fmt::format("{}: is empty", origin_));
    if (!records.fault.empty()) refuse_line(records.line, records.fault);
  }
  separator_ = header.below.separator;
  header_line_ = header.below.line;
  for (std::size_t i = 0; i < header.names.width(); ++i) add_column(header.names[i]);
  for (const std::string& name : wanted) column(name);
  read_rows(header);
  if (rows() == 0) refuse_header("there are no rows below this header");
  refuse_rows_above(text, header);
}

Table Table::of_lines(std::string_view text, std::string origin, std::string_view name) {
  Table table(std::move(origin));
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
  if (table.rows() == 0) throw InputError(fmt::format("{}: is empty", table.origin_));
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
void Table::refuse_rows_above(std::string_view text, const Header& header) const {
  Records records{.rest = text, .separator = separator_};
  Fields row;
  std::size_t full = 0;
  std::size_t alike = 0;
  for (std::size_t i = 0; i < header.rows_above && records.next(row); ++i) {
    full += row.width() == columns() ? 1 : 0;
    alike += resembles_data(row) ? 1 : 0;
  }
  if (full <= 5 && alike == 0) return;
  refuse_header(fmt::format("this is the header, but {} like data; move it to the top, or remove what is above",
                            full == 1 ? "a row above it looks" : fmt::format("{} rows above it look", full)));
}

/// Where nothing is quoted, a text that begins with a quotation mark and a later one that ends with one pass for a
/// single field, which then holds the separators of all rows between. Among commas that could as well be prose.
void Table::refuse_swallowed_rows(const Fields& row, std::uint32_t line) const {
  for (std::size_t i = 0; separator_ == '\t' && columns() > 1 && i < columns(); ++i) {
    if (row[i].find('\n') == std::string_view::npos || !holds_rows(row, i, columns())) continue;
    refuse_line(line,
                fmt::format(R"(a quotation mark here seems to join {} rows into one; put a text that begins with )"
                            R"(one into quotes, and write " in it as "")",
                            std::ranges::count(row[i], '\n') + 1));
  }
}

void Table::read_rows(const Header& header) {
  // A separator too many shifts the fields after it, so one may end each row, but not just some.
  std::uint32_t first_longer = 0;
  std::size_t longer = 0;
  const auto refuse_count = [&](std::uint32_t line, std::size_t count) {
    refuse_line(
        line, fmt::format("this row has {} field{}, but the header in line {} has {}; {}", count, count == 1 ? "" : "s",
                          header_line_, columns(),
                          count < columns() ? "complete it or remove it"
                                            : fmt::format("a value that holds {} needs quotes", name_of(separator_))));
  };
  Records records = header.below;
  for (Fields row; records.next(row);) {
    if (!records.fault.empty()) refuse_line(records.line, records.fault);
    if (repeats(row, names_)) continue;                // As where files have been joined.
    if (row.size() == 1 && row[0] == "```") continue;  // The end of a table that was copied from Markdown.
    if (row.size() < columns() || row.width() > columns()) refuse_count(records.line, row.size());
    if (row.size() > header.names.size() && first_longer == 0)
      std::tie(first_longer, longer) = std::pair(records.line, row.size());
    if (first_longer != 0 && (row.size() != longer || (rows() > 0 && lines_[0] != first_longer)))
      refuse_count(first_longer, longer);
    refuse_swallowed_rows(row, records.line);
    for (std::size_t i = 0; i < columns(); ++i) cells_.push_back(row[i]);
    lines_.push_back(records.line);
  }
}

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
  refuse_header(fmt::format("there is no column {}; {}", shown(name),
                            nearest ? fmt::format("did you mean {}?", shown(*nearest))
                                    : "if this row is the header, the columns are " + list));
}

std::size_t Table::column(std::string_view name) const {
  const std::vector<std::size_t> found = columns_named(name);
  if (found.size() > 1) {
    refuse_header(
        fmt::format("columns {} and {} are both named {}; rename one", found[0] + 1, found[1] + 1, shown(name)));
  }
  return found[0];
}

void Table::refuse(std::size_t row, std::size_t column, std::string_view fault) const {
  const std::string_view value = cell(row, column);
  refuse_line(line(row),
              fmt::format("column {} {}, {}", name(column).empty() ? std::to_string(column + 1) : shown(name(column)),
                          value.empty() ? "is empty" : "holds " + shown(value), fault));
}

void Table::refuse_line(std::uint32_t line, std::string_view fault) const {
  throw InputError(fmt::format("{}:{}: {}", origin_, line, fault));
}

}  // namespace troupe::detail::csv
