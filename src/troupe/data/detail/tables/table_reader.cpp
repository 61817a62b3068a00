#include "troupe/data/detail/tables/table_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/footer.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

bool repeats(const Fields& row, const Fields& names) {
  if (names.size() < 2 || row.width() != names.size()) return false;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (row[i].size() != names[i].size() || folded(row[i]) != folded(names[i])) return false;
  }
  return true;
}

/// Of a file that has no lines, whose names we have written ourselves. They are in no row.
Header header_of_rows(std::string_view text) {
  Header header{.below = {.rest = text, .separator = ',', .next_line = 0, .counts_rows = true}};
  header.below.next(header.names);
  return header;
}

/// It has numbers where the first row has them, and either some of those, or a value that a row has too.
bool resembles_data(const Fields& row, const Table& table) {
  if (row.width() != table.columns()) return false;
  bool telling = false;
  for (std::size_t column = 0; column < table.columns(); ++column) {
    if (row[column].empty() || table.cell(0, column).empty()) continue;
    const bool is_number = parse_any_number(row[column]).has_value();
    if (is_number != parse_any_number(table.cell(0, column)).has_value()) return false;
    telling = telling || is_number;
    for (std::size_t other = 0; !telling && other < std::min<std::size_t>(table.rows(), 1000); ++other) {
      telling = table.cell(other, column) == row[column];
    }
  }
  return telling;
}

}  // namespace

TableReader::TableReader(const TableFile& file, std::span<const std::string> wanted, TableOptions options)
    : options_(std::move(options)), table_(file) {
  const Header header = file.places == Places::rows ? header_of_rows(file.text) : find_header(file.text, wanted);
  if (header.matches == 0) {  // A fault in the first row may be what hides the names.
    Records records{.rest = file.text,
                    .separator = header.below.separator == no_separator ? ',' : header.below.separator};
    if (Fields row; !records.next(row)) throw InputError(fmt::format("{}: is empty", file.origin));
    if (!records.fault.empty()) table_.refuse_line(records.line, records.fault);
  }
  records_ = header.below;
  next_line_ = records_.next_line;
  header_bytes_ = file.text.size() - records_.rest.size();
  header_fields_ = header.names.size();
  table_.separator_ = records_.separator;
  table_.header_line_ = records_.line;
  for (std::size_t i = 0; i < header.names.width(); ++i) table_.add_column(header.names[i]);
  for (const std::string& name : wanted) table_.find_column(name);
  table_.refuse_faults();

  has_title_ = header.rows_above > 0;
  Records title{.rest = file.text, .separator = records_.separator};
  for (Fields row; above_.size() < header.rows_above && title.next(row);) above_.push_back(row);
}

std::size_t TableReader::read(std::string_view text, bool is_end) {
  records_.rest = text.substr(std::exchange(header_bytes_, 0));
  records_.unread = is_end ? 0 : longest_row;
  for (Row row; records_.next(row.fields);) {
    row.follows_gap = records_.line > std::exchange(next_line_, records_.next_line);
    if (records_.fault.empty() && repeats(row.fields, table_.names_)) continue;  // As where files have been joined.
    if (row.fields.size() == 1 && row.fields[0] == "```") continue;              // The end of a table from Markdown.
    row.line = records_.line;
    row.fault = records_.fault;
    if (records_read_ < longest_footer) last_.emplace_back();
    std::swap(row, last_[records_read_ % longest_footer]);
    if (records_read_++ >= longest_footer) take(row);
  }
  return text.size() - records_.rest.size();
}

void TableReader::take(const Row& row) {
  if (!options_.keeps_footer && is_subtotal(table_, row, group_, options_)) {
    subtotals_.push_back(std::to_string(row.line));
    group_ = table_.rows();
  } else if (table_.add_row(row) && row.fields.size() > header_fields_) {
    longer_.emplace_back(row.line, row.fields.size());
    ++longer_rows_;
  }
}

/// A separator too many shifts the fields after it, so one may end each row, but not just some.
void TableReader::check_longer_rows() {
  const auto is_like_first = [&](const auto& other) { return other.second == longer_[0].second; };
  if (longer_rows_ != table_.rows_before() + table_.rows() || !std::ranges::all_of(longer_, is_like_first)) {
    for (const auto& [line, fields] : longer_) table_.report_count(line, fields);
  }
  longer_.resize(std::min<std::size_t>(longer_.size(), 1));
}

/// Sorting a table can move its header down among the rows, which must not pass for a title.
void TableReader::check_rows_above() {
  const auto full = std::ranges::count(above_, table_.columns(), &Fields::width);
  const bool is_alike = std::ranges::any_of(above_, [&](const Fields& row) { return resembles_data(row, table_); });
  above_.clear();
  if (full <= 5 && !is_alike) return;
  table_.report_header(fmt::format("this is the header, but {} like data; move it to the top, or remove what is above",
                                   full == 1 ? "a row above it looks" : fmt::format("{} rows above it look", full)));
}

Table TableReader::take_part() {
  const std::size_t kept = options_.keeps_footer ? 0 : longest_group + 1;
  const std::size_t given = table_.rows() >= 2 * kept ? table_.rows() - kept : 0;  // Those that stay are copied.
  if (given > 0) {
    check_longer_rows();
    check_rows_above();
  }
  group_ -= std::min(group_, given);
  return table_.take_first(given);
}

Table TableReader::take_rest() {
  std::vector<std::string>& notes = table_.notes_;
  if (records_read_ > longest_footer) std::ranges::rotate(last_, last_.begin() + (records_read_ % longest_footer));
  for (std::span<const Row> rest = last_; !rest.empty(); rest = rest.subspan(1)) {
    if (!options_.keeps_footer && is_footer(table_, rest, options_)) {
      notes.push_back(fmt::format("skipped a total or footer from line {} on", rest[0].line));
      break;
    }
    take(rest[0]);
  }
  if (!subtotals_.empty()) notes.push_back("skipped the subtotals in line " + listed(subtotals_));
  if (has_title_) notes.push_back(fmt::format("skipped what stands above the header in line {}", table_.header_line_));
  check_longer_rows();
  if (table_.rows() == 0) table_.refuse_faults();
  if (table_.rows() == 0) table_.refuse_header("there are no rows below this header");
  check_rows_above();
  return std::move(table_);
}

}  // namespace troupe::detail::csv
