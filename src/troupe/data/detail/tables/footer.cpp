#include "troupe/data/detail/tables/footer.hpp"

#include <algorithm>
#include <cmath>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/amounts.hpp"
#include "troupe/data/detail/tables/dates.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::size_t fewest_terms = 4;  // Fewer add up by chance.

std::optional<double> amount_in(std::string_view cell, char mark) {
  const auto amount = parse_amount(cell);
  const auto value = amount ? parse_number(amount->figure, mark) : std::nullopt;
  return value && amount->is_negated ? std::optional(-*value) : value;
}

/// What follows a word such as "Total" at the start of a cell, if there is one.
std::optional<std::string> behind_total(std::string_view cell) {
  const std::string plain = folded(cell);
  std::string_view rest = plain;
  skip(rest, {"grand ", "sub-", "sub"});
  const bool found =
      skip(rest, {"totals",      "totale",         "totaal", "totalt",    "total", "summe",  "suma",  "sum",
                  "gesamtsumme", "gesamtergebnis", "gesamt", "insgesamt", "razem", "celkem", "итого", "всего",
                  "合計",        "合计",           "总计",   "総計",      "all",   "overall"});
  if (!found || (!rest.empty() && std::string_view(" :(*=").find(rest[0]) == std::string_view::npos)) return {};
  return std::string(trimmed(rest));
}

class Ending {
 public:
  Ending(const Table& above, const Row& row, const TableOptions& options)
      : above_(above), options_(options), fields_(row.fields) {
    while (first_ + 1 < fields_.size() && fields_[first_].empty()) ++first_;
    is_text_ = std::ranges::any_of(options.texts, [&](const auto& name) { return first_ == above.column(name); });
    for (std::size_t i = 0; i < fields_.size(); ++i) filled_ += fields_[i].empty() ? 0 : 1;
  }

  /// "Total Recall" is a film, unless the numbers beside it add up.
  bool is_total() const {
    const auto rest = is_text_ ? std::nullopt : behind_total(fields_[first_]);
    if (rest && (rest->empty() || !(is_letter(rest->front()) || is_digit(rest->front())))) return is_new();
    if (rest && filled_ == 1 && is_counting(*rest)) return true;
    std::size_t numbers = 0;
    std::size_t sums = 0;
    for (std::size_t column = 0; column < std::min(fields_.size(), above_.columns()); ++column) {
      if (!parse_amount(fields_[column])) continue;
      ++numbers;
      sums += is_sum(column, '.') || is_sum(column, ',') ? 1 : 0;
    }
    const bool has_gaps = filled_ < above_.columns();
    // A last number may equal the sum of the others by chance, so the row must stand out in another way too.
    return sums > 0 && (rest || (2 * sums > numbers && (sums > 1 || has_gaps || (is_wording() && is_new()))));
  }

  bool is_subtotal(std::size_t first_row) const {
    if (is_text_ || lower_case(fields_[first_]).find("total") == std::string::npos) return false;
    for (std::size_t column = 0; column < std::min(fields_.size(), above_.columns()); ++column) {
      if (is_sum(column, '.', first_row, 2) || is_sum(column, ',', first_row, 2))
        return !options_.is_data(fields_[first_]);
    }
    return false;
  }

  /// "Average" may as well be a grade.
  bool is_average(bool is_set_apart) const {
    std::string_view word = fields_[first_];
    skip_last(word, {":"});
    if (is_text_ || first_ >= above_.columns() || !is_one_of(word, {"average", "avg", "mean", "median"})) return false;
    bool is_beyond_doubt = is_set_apart || holds_figures(first_);
    for (std::size_t column = 0; column < std::min(fields_.size(), above_.columns()); ++column) {
      is_beyond_doubt = is_beyond_doubt || is_mean(column, '.') || is_mean(column, ',');
    }
    return is_beyond_doubt && is_new();
  }

  /// As "Count,60" or "Number of rows:,60" below 60 rows.
  bool is_count() const {
    const std::string plain = folded(fields_[first_]);
    std::string_view word = std::string_view(plain).substr(plain.rfind(' ') + 1);
    skip_last(word, {":"});
    if (is_text_ || !is_one_of(word, {"count", "n", "rows", "records", "entries", "items"})) return false;
    for (std::size_t column = first_ + 1; column < fields_.size(); ++column) {
      const double rows = all_rows();
      if (parse_number(fields_[column], '.') == rows || parse_number(fields_[column], ',') == rows) return is_new();
    }
    return false;
  }

  /// "Max" is also a name, so this counts only below a total or an average.
  bool is_statistic() const {
    std::string_view word = fields_[first_];
    skip_last(word, {":"});
    return !is_text_ &&
           is_one_of(word, {"min", "max", "minimum", "maximum", "count", "sd", "std", "stdev", "std dev"}) && is_new();
  }

  /// A file that was cut off also ends in a short row, which must not pass for one.
  bool is_remark(bool is_set_apart) const {
    const std::string_view start = fields_[first_];
    const bool is_short = fields_.size() < above_.columns();
    const bool is_among_figures = first_ < above_.columns() && holds_figures(first_);
    if (!is_wording()) return filled_ == 1 && is_counting(start) && (is_short || is_set_apart);
    const bool is_marked = !is_text_ && (start.starts_with("# ") || start.ends_with(':'));
    if (filled_ > 1) {
      const bool is_misfit = is_short || fields_.width() > above_.columns();
      const bool is_sentence = !is_text_ && start.find(' ') != std::string_view::npos;
      return is_set_apart && (is_marked || (is_sentence && (is_misfit || is_among_figures))) && is_new();
    }
    const bool is_phrase = !is_text_ && start.find_first_of(" :") != std::string_view::npos;
    // A spreadsheet fills a remark's row up with empty cells.
    const bool is_padded = !is_short && is_below_fuller_row() && (is_phrase || says_end());
    return (is_set_apart || is_padded || (is_phrase && (is_short || is_among_figures)) || (is_marked && is_short)) &&
           is_new();
  }

 private:
  double all_rows() const { return static_cast<double>(above_.rows_before() + above_.rows()); }

  bool is_wording() const { return !parse_amount(fields_[first_]) && !is_date(fields_[first_]); }

  bool says_end() const {
    return is_one_of(fields_[first_], {"end", "eof", "end of report", "end of file", "end of data"});
  }

  bool is_below_fuller_row() const {
    for (std::size_t column = 0; column < above_.columns(); ++column) {
      if (column != first_ && !above_.cell(above_.rows() - 1, column).empty()) return true;
    }
    return false;
  }

  /// As "(60 rows)" is, with which a database ends its answer.
  bool is_counting(std::string_view cell) const {
    const auto amount = parse_amount(cell);
    return amount && !amount->unit.empty() && parse_any_number(amount->figure) == all_rows();
  }

  bool holds_figures(std::size_t column) const {
    const std::string_view cell = above_.cell(above_.rows() - 1, column);
    return parse_amount(cell) || is_date(cell);
  }

  /// Whether no row above begins with the same.
  bool is_new() const {
    for (std::size_t row = 0; first_ < above_.columns() && row < above_.rows(); ++row) {
      if (above_.cell(row, first_) == fields_[first_]) return false;
    }
    return !options_.is_data(fields_[first_]);
  }

  bool is_mean(std::size_t column, char mark) const {
    const auto mean = amount_in(fields_[column], mark);
    if (!mean) return false;
    double sum = 0;
    std::size_t terms = 0;
    for (std::size_t row = 0; row < above_.rows(); ++row) {
      const auto value = amount_in(above_.cell(row, column), mark);
      sum += value.value_or(0);
      terms += value ? 1 : 0;
    }
    return terms >= fewest_terms && std::abs((sum / static_cast<double>(terms)) - *mean) < 2e-3 * std::abs(*mean);
  }

  bool is_sum(std::size_t column, char mark, std::size_t first_row = 0, std::size_t fewest = fewest_terms) const {
    const auto total = amount_in(fields_[column], mark);
    if (!total) return false;
    double sum = 0;
    double magnitude = 0;
    std::size_t terms = 0;
    bool is_whole = *total == std::floor(*total);
    for (std::size_t row = first_row; row < above_.rows(); ++row) {
      const double value = amount_in(above_.cell(row, column), mark).value_or(0);
      sum += value;
      magnitude += std::abs(value);
      terms += value != 0 ? 1 : 0;
      is_whole = is_whole && value == std::floor(value);
      if (std::abs(value) >= std::abs(*total) || magnitude > 4 * std::abs(*total)) return false;
    }
    if (first_row == 0 && above_.rows_before() > 0) {  // The earlier rows are gone, and were probably like these.
      const double likely = sum * all_rows() / static_cast<double>(above_.rows());
      return terms >= longest_group / 10 && *total / likely > 0.5 && *total / likely < 2;
    }
    // Fractions may have been rounded after they were added up.
    return terms >= fewest && std::abs(sum - *total) <= (is_whole ? 0 : 2e-4 * std::abs(*total));
  }

  const Table& above_;
  const TableOptions& options_;
  const Fields& fields_;
  std::size_t first_ = 0;  ///< The first field that is not empty.
  std::size_t filled_ = 0;
  bool is_text_ = false;
};

}  // namespace

bool is_subtotal(const Table& above, const Row& row, std::size_t first, const TableOptions& options) {
  // This runs for every row, so most must be turned away at a glance.
  const auto mentions = [&](std::string_view word) { return row.fields.all().find(word) != std::string_view::npos; };
  if (!row.fault.empty() || !(mentions("otal") || mentions("OTAL"))) return false;
  return above.rows() - first <= longest_group && Ending(above, row, options).is_subtotal(first);
}

bool is_footer(const Table& above, std::span<const Row> rows, const TableOptions& options) {
  if (above.rows() == 0 || above.columns() < 2) return false;
  return std::ranges::all_of(rows, [&](const Row& row) {
    if (!row.fault.empty() || row.fields.width() == 0) return false;
    const Ending ending(above, row, options);
    const bool is_set_apart = row.follows_gap || &row != rows.data();
    return ending.is_remark(is_set_apart) || ending.is_total() || ending.is_count() ||
           ending.is_average(is_set_apart) || (&row != rows.data() && ending.is_statistic());
  });
}

}  // namespace troupe::detail::csv
