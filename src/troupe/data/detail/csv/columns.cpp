#include "troupe/data/detail/csv/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "troupe/data/detail/csv/values.hpp"

namespace troupe::detail::csv {
namespace {

/// What R, NumPy and databases write for no number. Among names they are names: NA is Namibia.
bool is_no_number(std::string_view cell) {
  if (cell.size() > 4) return false;
  const std::string word = folded(cell);
  return word == "na" || word == "nan" || word == "null";
}

/// What people write where they have no value.
bool is_placeholder(std::string_view cell) {
  const std::set<std::string_view> words = {"n/a", "#n/a", "n.a.", "none", "nil", "missing", "unknown"};
  return cell.find_first_not_of("?-._/*") == std::string_view::npos || words.contains(folded(cell));
}

bool has_mark(std::string_view cell) {
  return std::ranges::any_of(cell, [](char letter) { return letter == '.' || letter == ','; });
}

/// The decimal mark of the first value that is a number with only one of the two.
std::optional<char> shown_mark(const Table& table, std::size_t column, const Conventions& conventions) {
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (!has_mark(cell) || conventions.is_missing(cell)) continue;
    const bool point = parse_number(cell, '.').has_value();
    if (point != parse_number(cell, ',').has_value()) return point ? '.' : ',';
  }
  return {};
}

}  // namespace

bool Conventions::is_missing(std::string_view cell) const {
  return cell.empty() || (!missing.empty() && std::ranges::count(missing, folded(cell)) > 0);
}

std::optional<Kind> kind_of(const Table& table, std::size_t column, const Conventions& conventions) {
  std::size_t filled = 0;
  std::size_t numbers = 0;
  std::size_t near_numbers = 0;
  std::size_t dates = 0;
  std::set<std::string_view> words;  // Up to three.
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (conventions.is_missing(cell)) continue;
    if (parse_any_number(cell)) {
      ++numbers;
    } else if (is_no_number(cell)) {
      continue;
    } else if (parse_date(cell) || resembles_date(cell)) {
      ++dates;
    } else if (resembles_number(cell)) {
      ++near_numbers;
    } else if (words.size() < 3 && !is_placeholder(cell)) {
      words.insert(cell);
    }
    ++filled;
  }
  if (filled == 0) return {};
  // However often "unknown" stands among them, numbers are numbers.
  const std::size_t figures = numbers + near_numbers + dates;
  if (2 * figures < filled && (numbers + dates == 0 || words.size() > 2)) return Kind::category;
  return 2 * dates > figures ? Kind::date : Kind::number;
}

void refuse_totals(const Table& table, std::string_view text) {
  const std::size_t last = table.rows() - 1;
  std::size_t column = 0;
  while (column + 1 < table.columns() && table.cell(last, column).empty()) ++column;
  std::string word = folded(table.cell(last, column));
  if (word.ends_with(':')) word.pop_back();
  const std::set<std::string_view> totals = {"total", "totals", "grand total", "sum",
                                             "summe", "gesamt", "totale",      "totaal"};
  if (last == 0 || !totals.contains(word) || (!text.empty() && column == table.column(text))) return;
  for (std::size_t row = 0; row < last; ++row) {
    if (folded(table.cell(row, column)) == word) return;
  }
  table.refuse(last, column, "so this row seems to sum up the others; remove it, or move it up if it is data");
}

std::optional<char> Numbers::common_mark() const {
  if (!marks_) {
    marks_.emplace();
    for (std::size_t column = 0; column < table_.columns(); ++column) {
      const auto mark = shown_mark(table_, column, conventions_);
      if (mark && kind_of(table_, column, conventions_) == Kind::number) marks_->insert(*mark);
    }
  }
  return marks_->size() == 1 ? std::optional(*marks_->begin()) : std::nullopt;
}

char Numbers::decimal_mark(std::size_t column) const {
  if (conventions_.decimal && source_ == Source::job) return *conventions_.decimal;
  if (const auto own = shown_mark(table_, column, conventions_)) return *own;
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (!has_mark(cell) || conventions_.is_missing(cell) || !parse_number(cell, '.') || !parse_number(cell, ','))
      continue;
    if (const auto common = common_mark()) return *common;
    // Those who write decimal commas do not put commas between fields.
    const bool suggests_point = table_.separator() == ',' && cell.find(',') == std::string_view::npos;
    if (suggests_point && conventions_.decimal != ',') continue;
    if (!suggests_point && conventions_.decimal) return *conventions_.decimal;
    table_.refuse(
        row, column,
        fmt::format("which is {} with a decimal point and {} with a decimal comma, and no other number tells which; {}",
                    *parse_number(cell, '.'), *parse_number(cell, ','),
                    source_ == Source::job
                        ? R"(set data.decimal to "." or ",")"
                        : "write a fraction with a fourth decimal, and a whole number without a mark"));
  }
  return '.';
}

std::vector<double> Numbers::read(std::size_t column, Kind kind) const {
  const char mark = kind == Kind::number ? decimal_mark(column) : '.';
  std::vector<double> values(table_.rows(), NAN);
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (conventions_.is_missing(cell)) continue;
    if (const auto value = kind == Kind::number ? parse_number(cell, mark) : parse_date(cell)) {
      values[row] = *value;
    } else if (!is_no_number(cell)) {
      refuse(row, column, kind, mark);
    }
  }
  return values;
}

void Numbers::refuse(std::size_t row, std::size_t column, Kind kind, char mark) const {
  const std::string_view cell = table_.cell(row, column);
  if (kind == Kind::number && parse_any_number(cell)) {
    table_.refuse(row, column,
                  fmt::format("expected a number with a decimal {}, as {}", mark == '.' ? "point" : "comma",
                              conventions_.decimal && source_ == Source::job ? "data.decimal says"
                                                                             : "others in the column have"));
  }
  const std::string_view expected = kind == Kind::date       ? "a date such as 2024-01-31"
                                    : resembles_number(cell) ? "a plain number such as -1234.5"
                                                             : "a number";
  table_.refuse(row, column,
                fmt::format("expected {}; {}", expected,
                            source_ == Source::job ? "correct it, list it in data.missing if it stands for no value, "
                                                     "or list the column in data.categorical or data.ignore"
                                                   : "correct it, or leave the cell empty"));
}

std::string loose_key(std::string_view name) {
  const auto number = name.size() <= 15 ? parse_any_number(name) : std::nullopt;  // Longer ones would be rounded.
  if (number) return fmt::format("{}", *number);
  std::string key = folded(name);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

Names::Names(std::vector<std::string> names) : names_(std::move(names)) {
  for (std::int32_t number = 0; const std::string& name : names_) {
    exact_.emplace(name, number);
    if (const auto [entry, is_first] = loose_.emplace(loose_key(name), number); !is_first) entry->second.reset();
    ++number;
  }
}

Names Names::sorted(std::vector<std::string> names) {
  std::set<std::tuple<double, std::string, std::string>> order;
  for (const std::string& name : names) order.emplace(parse_any_number(name).value_or(INFINITY), folded(name), name);
  names.clear();
  for (const auto& [value, letters, name] : order) names.push_back(name);
  return Names(std::move(names));
}

std::optional<std::int32_t> Names::find(std::string_view cell) const {
  if (const auto found = exact_.find(composed(cell)); found != exact_.end()) return found->second;
  const auto found = loose_.find(loose_key(cell));
  return found == loose_.end() ? std::nullopt : found->second;
}

}  // namespace troupe::detail::csv
