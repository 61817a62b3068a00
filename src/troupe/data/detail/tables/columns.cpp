#include "troupe/data/detail/tables/columns.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/amounts.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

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
  static const std::set<std::string_view> words = {"n/a", "#n/a", "n.a.", "none", "nil", "missing", "unknown"};
  return cell.find_first_not_of("?-._/*") == std::string_view::npos || words.contains(folded(cell));
}

/// As in "1. Yes" and "2) No", with which surveys keep their answers in order.
bool is_numbered_name(std::string_view cell) {
  return !take_while(cell, is_digit).empty() && skip(cell, {". ", ") "}) && !cell.empty() && !is_digit(cell[0]);
}

bool is_iso_date(std::string_view cell) {
  return cell.size() >= 10 && cell.find_first_of("-/") == 4 && cell.find_first_of("-/", 5) == 7 &&
         cell.find(" at ") == std::string_view::npos && parse_date(cell);
}

/// The kind of a column in which nearly all values are dates, or numbers of one unit. Codes and names take such shapes
/// now and then, as "2011-12" and "4G" do.
std::optional<Kind> kind_of_nearly_all(const Table& table, std::size_t column, const Conventions& conventions) {
  std::size_t filled = 0;
  std::size_t dates = 0;
  std::size_t others = 0;
  std::size_t compact_dates = 0;
  std::unordered_map<std::string, std::size_t> units;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (conventions.is_missing(cell)) continue;
    if (const auto amount = parse_amount(cell)) {
      ++units[amount->unit];
      if (compact_dates == filled && cell.size() == 8 && parse_date(cell)) ++compact_dates;
    } else if (stands_for_nothing(cell)) {
      continue;
    } else if (is_date(cell)) {
      ++dates;
    } else if (10 * ++others > table.rows()) {
      return {};
    }
    ++filled;
  }
  if (filled == 0) return {};
  if (10 * dates >= 9 * filled || compact_dates == filled) return Kind::date;
  std::size_t commonest = 0;
  for (const auto& [unit, count] : units) commonest = std::max(commonest, unit.empty() ? 0 : count);
  const std::size_t strays = filled - units[""] - commonest;
  return strays <= filled / (commonest == 0 ? 10 : 50) ? std::optional(Kind::number) : std::nullopt;
}

std::optional<Kind> kind_of_most(const Table& table, std::size_t column, const Conventions& conventions) {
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
    } else if (resembles_date(cell) || is_iso_date(cell)) {
      ++dates;
    } else if (resembles_number(cell) && !is_numbered_name(cell)) {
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

}  // namespace

bool Conventions::is_missing(std::string_view cell) const {
  return cell.empty() || (!missing.empty() && std::ranges::count(missing, folded(cell)) > 0);
}

bool stands_for_nothing(std::string_view cell) {
  constexpr std::size_t longest = 16;
  if (cell.size() > longest) return false;
  return is_no_number(cell) || is_placeholder(cell) ||
         is_one_of(cell, {"–",       "—",       "−",     "\\n",    "<na>",    "#na",       "n.a",
                          "n/d",     "nat",     "-nan",  "(null)", "(blank)", "undefined", "not available",
                          "#div/0!", "#value!", "#num!", "#null!", "#ref!",   "#name?"});
}

std::optional<Kind> kind_of(const Table& table, std::size_t column, const Conventions& conventions) {
  const auto kind = conventions.format > 1 ? kind_of_nearly_all(table, column, conventions) : std::nullopt;
  return kind ? kind : kind_of_most(table, column, conventions);
}

}  // namespace troupe::detail::csv
