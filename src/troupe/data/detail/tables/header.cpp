#include "troupe/data/detail/tables/header.hpp"

#include <optional>
#include <set>

#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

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

}  // namespace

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

}  // namespace troupe::detail::csv
