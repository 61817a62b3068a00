#include "troupe/data/detail/tables/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/amounts.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

bool has_mark(std::string_view cell) {
  return std::ranges::any_of(cell, [](char letter) { return letter == '.' || letter == ','; });
}

/// Where prices begin with these signs, a comma sets thousands apart.
bool has_thousands_comma(std::string_view cell, const Amount& amount) {
  return is_one_of(amount.unit, {"$", "£", "¥", "₹"}) && cell.find(amount.unit) < cell.find(amount.figure) &&
         amount.figure.find(',') != std::string_view::npos;
}

/// The commonest unit, if it is a currency or most numbers have it: in "12O" among plain numbers, O is a slip.
std::string unit_among(const std::map<std::string, std::pair<std::size_t, bool>>& units, std::size_t plain) {
  if (units.empty()) return "";
  const auto commonest = std::ranges::max_element(units, {}, [](const auto& unit) { return unit.second.first; });
  const auto [count, is_money] = commonest->second;
  return is_money || count > plain ? commonest->first : "";
}

std::vector<std::string_view> cells_in(const Table& table, std::size_t column, std::span<const std::size_t> rows) {
  std::vector<std::string_view> cells;
  cells.reserve(rows.size());
  for (const std::size_t row : rows) cells.push_back(table.cell(row, column));
  return cells;
}

}  // namespace

const Values& Numbers::read(std::size_t column, Kind kind, const Notation& usual) const {
  if (!values_.contains(column)) {
    values_[column] = kind == Kind::number ? read_amounts(column, usual.unit) : read_dates(column, usual.order);
  }
  return values_.at(column);
}

std::string_view Numbers::advice() const {
  return source_ == Source::job
             ? "correct it, list it in data.missing if it stands for no value, or list the column in "
               "data.categorical or data.ignore"
             : "correct it, or leave the cell empty";
}

Values Numbers::read_amounts(std::size_t column, const std::string& usual_unit) const {
  const char mark = decimal_mark(column);
  Values values{.numbers = std::vector<double>(table_.rows(), NAN)};
  std::map<std::string, std::pair<std::size_t, bool>> units;  // How often each occurs, and whether it is money.
  std::size_t plain = 0;
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (conventions_.is_missing(cell)) continue;
    std::optional<double> value = parse_number(cell, mark);
    const auto amount = value ? std::nullopt : parse_amount(cell);
    if (amount) value = parse_number(amount->figure, mark);
    if (!value && stands_for_nothing(cell)) continue;
    if (!value) report_number(row, column, mark);
    values.numbers[row] = amount && amount->is_negated ? 0 - value.value_or(0) : value.value_or(0);
    if (amount && !amount->unit.empty()) {
      units[amount->unit] = {units[amount->unit].first + 1, amount->is_money};
    } else if (values.numbers[row] != 0) {
      ++plain;
    }
  }
  const std::string& unit = values.notation.unit = usual_unit.empty() ? unit_among(units, plain) : usual_unit;
  if (units.size() == (units.contains(unit) ? 1U : 0U)) return values;
  const std::string fault =
      unit.empty()
          ? fmt::format("expected a number; {}", advice())
          : fmt::format("but {} in {}; write all in one unit{}",
                        usual_unit.empty() ? "others are" : "the training data is", shown(unit),
                        usual_unit.empty() && source_ == Source::job ? ", or list the column in data.categorical" : "");
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const auto amount = std::isnan(values.numbers[row]) ? std::nullopt : parse_amount(table_.cell(row, column));
    if (amount && !amount->unit.empty() && amount->unit != unit) table_.report(row, column, fault);
  }
  return values;
}

void Numbers::report_number(std::size_t row, std::size_t column, char mark) const {
  const bool is_said = conventions_.decimal && source_ == Source::job;
  table_.report(row, column,
                parse_amount(table_.cell(row, column))
                    ? fmt::format("expected a number with a decimal {}, as {}", mark == '.' ? "point" : "comma",
                                  is_said ? "data.decimal says" : "others in the column have")
                    : fmt::format("expected a number; {}", advice()));
}

/// The decimal mark of the first value that is a number with only one of the two.
std::optional<char> Numbers::shown_mark(std::size_t column, bool plain_only) const {
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    const auto amount = has_mark(cell) && !conventions_.is_missing(cell) ? parse_amount(cell) : std::nullopt;
    if (!amount || (plain_only && amount->figure != cell)) continue;
    const bool point = parse_number(amount->figure, '.').has_value();
    if (point != parse_number(amount->figure, ',').has_value()) return point ? '.' : ',';
  }
  return {};
}

std::set<char> Numbers::shown_marks() const {
  std::set<char> marks;
  for (std::size_t column = 0; column < table_.columns(); ++column) {
    const auto mark = shown_mark(column, /*plain_only=*/conventions_.format == 1);
    if (mark && kind_of(table_, column, conventions_) == Kind::number) marks.insert(*mark);
  }
  return marks;
}

std::optional<char> Numbers::common_mark() const {
  if (!marks_) {
    marks_ = shown_marks();
    if (others_ != nullptr) {
      for (const auto& [column, mark] : others_->marks) marks_->insert(mark);
      if (marks_->empty())
        others_->search([&](const Numbers& part) { return !marks_.emplace(part.shown_marks()).empty(); });
    }
  }
  return marks_->size() == 1 ? std::optional(*marks_->begin()) : std::nullopt;
}

char Numbers::decimal_mark(std::size_t column) const {
  if (others_ != nullptr && others_->marks.contains(column)) return others_->marks.at(column);
  const std::optional<char> mark = needed_mark(column);
  if (others_ != nullptr && mark) others_->marks[column] = *mark;
  return mark.value_or('.');
}

/// Nothing if no number has a mark.
std::optional<char> Numbers::needed_mark(std::size_t column) const {
  if (conventions_.decimal && source_ == Source::job) return conventions_.decimal;
  if (const auto own = shown_mark(column, /*plain_only=*/false)) return own;
  std::optional<char> mark;
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    const auto amount = has_mark(cell) && !conventions_.is_missing(cell) ? parse_amount(cell) : std::nullopt;
    if (!amount || !has_mark(amount->figure)) continue;
    if (const auto common = common_mark()) return common;
    mark = '.';
    // Those who write decimal commas do not put commas between fields.
    const bool suggests_point = (table_.separator() == ',' && amount->figure.find(',') == std::string_view::npos) ||
                                has_thousands_comma(cell, *amount);
    if (suggests_point && conventions_.decimal != ',') continue;
    if (!suggests_point && conventions_.decimal) return conventions_.decimal;
    table_.report(
        row, column,
        fmt::format("which is {} with a decimal point and {} with a decimal comma, and no other number tells which; {}",
                    *parse_number(amount->figure, '.'), *parse_number(amount->figure, ','),
                    source_ == Source::job
                        ? R"(set data.decimal to "." or ",")"
                        : "write a fraction with a fourth decimal, and a whole number without a mark"));
    break;
  }
  return mark;
}

Values Numbers::read_dates(std::size_t column, std::optional<DateOrder> usual) const {
  Values values{.numbers = std::vector<double>(table_.rows(), NAN)};
  std::vector<std::size_t> open;  // The rows that are no dates without an order.
  for (std::size_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (conventions_.is_missing(cell)) continue;
    if (const auto days = parse_date(cell)) {
      values.numbers[row] = *days;
    } else if (!stands_for_nothing(cell)) {
      open.push_back(row);
    }
  }
  if (open.empty()) return values;
  values.notation.order = date_order(column, open, usual);
  if (others_ != nullptr && values.notation.order) others_->orders[column] = *values.notation.order;
  const DateOrder order = values.notation.order.value_or(DateOrder::day_first);
  for (const std::size_t row : open) {
    const auto days = parse_date(table_.cell(row, column), order);
    values.numbers[row] = days.value_or(0);
    if (days) continue;
    table_.report(
        row, column,
        is_date(table_.cell(row, column))
            ? fmt::format("but the column's dates are {}; write all in one order", order_names[static_cast<int>(order)])
            : fmt::format("expected a date such as 2024-01-31; {}", advice()));
  }
  return values;
}

/// Nothing if the order makes no difference, or has been reported as open.
std::optional<DateOrder> Numbers::date_order(std::size_t column, std::span<const std::size_t> rows,
                                             std::optional<DateOrder> usual) const {
  if (conventions_.date_order && source_ == Source::job) return conventions_.date_order;
  if (others_ != nullptr && others_->orders.contains(column)) return others_->orders.at(column);
  if (!usual) usual = conventions_.date_order;
  const std::vector<std::string_view> cells = cells_in(table_, column, rows);
  const std::vector<DateOrder> orders = fitting_orders(cells, usual);
  if (orders.size() == 1) return orders[0];
  const auto doubtful = std::ranges::find_if(cells, [&](std::string_view cell) {
    return parse_date(cell, orders.front()) != parse_date(cell, orders.back());
  });
  if (doubtful == cells.end()) return {};
  const auto fits = [&](std::optional<DateOrder> order) { return order && std::ranges::count(orders, *order) > 0; };
  if (const auto told = order_in_other_parts(column, usual); fits(told)) return told;
  if (const auto common = common_order(); fits(common)) return common;
  if (fits(usual)) return usual;
  // Those who put the month first do not write points.
  if (doubtful->substr(0, 3).find('.') != std::string_view::npos && !fits(DateOrder::year_first)) {
    return DateOrder::day_first;
  }
  const auto reading = [&](DateOrder order) {
    const auto days = parse_date(*doubtful, order);
    return fmt::format("{} if {}", days ? date_text(std::floor(*days)) : "no date",
                       order_names[static_cast<int>(order)]);
  };
  table_.report(rows[doubtful - cells.begin()], column,
                fmt::format("which is {} and {}, and no other date tells day and month apart; {}",
                            reading(orders.front()), reading(orders.back()),
                            source_ == Source::job ? "set data.date_order to one of these" : "write it as 2024-01-31"));
  return {};
}

std::optional<DateOrder> Numbers::order_in_other_parts(std::size_t column, std::optional<DateOrder> usual) const {
  std::vector<DateOrder> orders;
  if (others_ == nullptr) return {};
  others_->search([&](const Numbers& part) {
    std::vector<std::string_view> cells(part.table_.rows());
    for (std::size_t row = 0; row < cells.size(); ++row) cells[row] = part.table_.cell(row, column);
    orders = fitting_orders(cells, usual);
    return orders.size() == 1;
  });
  return orders.size() == 1 ? std::optional(orders[0]) : std::nullopt;
}

std::optional<DateOrder> Numbers::common_order() const {
  if (!orders_) {
    orders_.emplace();
    for (std::size_t column = 0; column < table_.columns(); ++column) {
      if (kind_of(table_, column, conventions_) != Kind::date) continue;
      std::vector<std::string_view> cells;
      cells.reserve(table_.rows());
      for (std::size_t row = 0; row < table_.rows(); ++row) cells.push_back(table_.cell(row, column));
      if (const auto orders = fitting_orders(cells, {}); orders.size() == 1) orders_->insert(orders[0]);
    }
  }
  return orders_->size() == 1 ? std::optional(*orders_->begin()) : std::nullopt;
}

}  // namespace troupe::detail::csv
