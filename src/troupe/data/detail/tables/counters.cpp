#include "troupe/data/detail/tables/counters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/scanning.hpp"

namespace troupe::detail::csv {
namespace {

std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char letter : name) {
    const bool is_hump = before >= 'a' && letter <= 'Z';
    if (letter == '#' || (is_letter(letter) && (!is_letter(before) || is_hump))) words.emplace_back();
    if (letter == '#' || is_letter(letter)) words.back() += letter;
    before = letter;
  }
  return words;
}

bool are_copies(const Table& table, std::size_t row, std::size_t other) {
  for (std::size_t column = 0; column < table.columns(); ++column) {
    if (table.cell(row, column) != table.cell(other, column)) return false;
  }
  return true;
}

/// As where a few files have been joined, each of which counted its own rows.
bool counts_in_runs(std::span<const double> values) {
  constexpr std::size_t most_runs = 10;
  constexpr std::size_t shortest_run = 50;
  std::size_t runs = 1;
  for (std::size_t row = 1; row < values.size(); ++row) runs += values[row] == values[row - 1] + 1 ? 0 : 1;
  return values[0] == std::floor(values[0]) && runs <= most_runs && values.size() >= runs * shortest_run;
}

/// As an order's number does, which stands on each of its few lines. Fewer values with more rows each are categories.
bool numbers_small_groups(std::span<const double> values) {
  if (!std::ranges::is_sorted(values) && !std::ranges::is_sorted(values, std::ranges::greater())) return false;
  std::size_t groups = 1;
  for (std::size_t row = 1; row < values.size(); ++row) groups += values[row] == values[row - 1] ? 0 : 1;
  return groups >= 20 && 10 * groups >= values.size() &&
         std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
}

/// The median gap between neighbours, in the largest step that divides all gaps.
double usual_gap(std::vector<double> values) {
  std::ranges::sort(values);
  std::vector<std::int64_t> gaps;
  std::int64_t step = 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    gaps.push_back(static_cast<std::int64_t>(std::min(values[i] - values[i - 1], 1e18)));
    step = std::gcd(step, gaps.back());
  }
  const auto median = gaps.begin() + (std::ssize(gaps) / 2);
  std::ranges::nth_element(gaps, median);
  return static_cast<double>(*median) / static_cast<double>(step);
}

}  // namespace

bool is_named_as_measure(std::string_view name) {
  return std::ranges::any_of(words_of_name(name), [](const std::string& word) {
    return is_one_of(word, {"year",  "month",  "week",   "day",      "hour",        "time", "age",    "price",
                            "cost",  "amount", "income", "salary",   "area",        "size", "weight", "count",
                            "score", "height", "length", "distance", "temperature", "per"});
  });
}

bool is_named_as_code(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  return !words.empty() &&
         is_one_of(words.back(), {"id", "code", "class", "category", "type", "sku", "zip", "zipcode", "postcode"});
}

bool is_named_as_id(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  if (words.empty()) return false;
  if (is_one_of(words.front(), {"id"}) || is_one_of(words.back(), {"id"})) return true;
  if (is_named_as_measure(name)) return false;
  const std::string last = lower_case(words.back());
  // "CUSTID" is an id, and "paid" is none.
  if (last.ends_with("id")) {
    return is_one_of(last.substr(0, last.size() - 2),
                     {"u", "row", "user", "cust", "customer", "client", "patient", "order", "student", "emp",
                      "employee", "item", "product", "transaction", "case"});
  }
  return is_one_of(
      last, {"#",   "no",  "nr",     "num",     "number", "index",  "idx",    "key",      "row",     "rownum", "serial",
             "seq", "ref", "record", "invoice", "order",  "ticket", "sample", "customer", "patient", "code",   "sku"});
}

// Measured values that lie close together coincide now and then, as birthdays do. Values that never do were handed out.
bool counts_rows(const Table& table, std::size_t column, std::span<const double> values) {
  const bool is_id = is_named_as_id(table.name(column));
  // A table may well have one row for each year, or be sorted by price.
  if (!is_id && is_named_as_measure(table.name(column))) {
    return is_one_of(words_of_name(table.name(column)).back(), {"count"}) && counts_in_runs(values);
  }
  if (counts_in_runs(values) || (is_id && numbers_small_groups(values))) return true;
  std::unordered_map<double, std::size_t> first_rows;
  std::vector<double> distinct;
  std::size_t coincidences = 0;
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) continue;
    if (values[row] != std::floor(values[row]) || 40 * coincidences > values.size()) return false;
    if (const auto [first, is_new] = first_rows.emplace(values[row], row); is_new) {
      distinct.push_back(values[row]);
    } else if (!(is_id || table.columns() > 2) || !are_copies(table, row, first->second)) {
      ++coincidences;
    }
  }
  if (is_id) return distinct.size() > 2 && 40 * coincidences <= distinct.size();
  if (distinct.size() < 20 || 5 * distinct.size() < 4 * values.size()) return false;
  const auto count = static_cast<double>(distinct.size());
  const double gap = usual_gap(distinct);
  if (40 * gap * static_cast<double>(coincidences) > count) return false;
  const bool is_sorted = std::ranges::is_sorted(distinct) || std::ranges::is_sorted(distinct, std::ranges::greater());
  return is_sorted ? gap <= 3 || (column == 0 && count >= 5 * gap) : gap <= 3 && count >= 20 * gap;
}

}  // namespace troupe::detail::csv
