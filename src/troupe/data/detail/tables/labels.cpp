// Whether a label is a class or an amount, and which classes there are.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "troupe/data/detail/tables/counters.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

using data::CsvTask;

constexpr std::size_t most_classes = 65536;
constexpr std::size_t few_classes = 20;

/// How often each value occurs.
using Histogram = std::map<double, std::size_t>;

/// Whether the values in the middle are the commonest, and neighbours are about as common as each other. How common a
/// code is has nothing to do with its value.
bool is_bell_shaped(const Histogram& counts, std::size_t rows) {
  std::size_t place = 0;
  std::size_t middle = 0;
  std::size_t jumps = 0;
  std::size_t before = 0;
  for (const auto& [value, count] : counts) {
    if (4 * place >= counts.size() && 4 * place < 3 * counts.size()) middle += count;
    jumps += count > before ? count - before : before - count;
    before = count;
    ++place;
  }
  return 10 * middle >= 7 * rows && 2 * jumps <= rows;
}

/// Whether many whole numbers, some of which recur, are plainly amounts. Codes come from a closed set, so they recur
/// all; and they are scattered, or of one length.
bool are_amounts(std::string_view name, const Histogram& counts, std::size_t rows) {
  const double least = counts.begin()->first;
  const double greatest = counts.rbegin()->first;
  if (rows < 2 * counts.size() || least < -1) return true;
  if (is_named_as_code(name)) return false;
  if (is_named_as_measure(name) || is_bell_shaped(counts, rows)) return true;
  std::size_t singles = 0;
  std::size_t round = 0;
  std::int64_t step = 0;
  for (const auto& [value, count] : counts) {
    singles += count == 1 ? 1 : 0;
    round += std::fmod(value, 10) == 0 ? 1 : 0;
    step = std::gcd(step, static_cast<std::int64_t>(std::min(value - least, 1e18)));
  }
  const bool have_one_length = least >= 100 && std::floor(std::log10(least)) == std::floor(std::log10(greatest));
  const bool fill_hundreds = greatest >= 2 * least && greatest - least < 2 * static_cast<double>(counts.size());
  if (have_one_length && !fill_hundreds && 2 * round < counts.size()) return false;
  if (4 * singles >= counts.size()) return true;
  // Ages and counts fill much of a wide scale. So do numbered classes, but those begin at its start and leave few gaps.
  const double filled = static_cast<double>(counts.size()) / (((greatest - least) / static_cast<double>(step)) + 1);
  if (least <= 1 && filled >= 0.95) return false;
  return filled >= 0.5 && greatest >= 2 * least && (singles > 0 || counts.size() > 2 * few_classes);
}

/// Whether numbers are classes, if that is beyond doubt.
std::optional<bool> are_classes(std::string_view name, const Values& values, const Conventions& conventions) {
  const std::size_t rows = values.numbers.size();
  Histogram counts;
  for (const double value : values.numbers) {
    if (std::isnan(value)) continue;
    ++counts[value];
    if (value != std::floor(value) || counts.size() > most_classes) return false;
  }
  if (counts.size() <= 2) return true;
  if (counts.size() == rows) return false;
  // As "3 stars", or "$1,250".
  if (!values.notation.unit.empty()) return counts.size() <= few_classes && rows >= 2 * counts.size();
  const double first = counts.begin()->first;
  if (std::abs(first) <= 1 && counts.rbegin()->first - first + 1 == static_cast<double>(counts.size())) {
    return counts.size() <= few_classes && rows >= 2 * counts.size() ? std::optional(true) : std::nullopt;
  }
  if (counts.size() > few_classes && (conventions.format == 1 || are_amounts(name, counts, rows))) return false;
  return {};
}

bool has_padded_codes(const Table& table, std::size_t column) {
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (is_padded(table.cell(row, column))) return true;
  }
  return false;
}

Names classes_in(const Table& table, const Label& label, bool are_numbers, const Conventions& conventions) {
  const std::size_t column = table.column(label.name);
  std::unordered_map<std::string, std::pair<std::string_view, std::size_t>> firsts;  // A spelling, and its row.
  std::vector<std::string> names;
  const auto note = [&](std::string_view name, std::size_t row) {
    const auto [entry, is_new] = firsts.try_emplace(label.key_of(name, conventions), name, row);
    if (is_new) names.push_back(composed(name));
    const auto [first, first_row] = entry->second;
    if (are_numbers || first == name || composed(first) == composed(name)) return;
    table.report(
        row, column,
        fmt::format(
            "but {} in line {}; spell them alike, or list the column in data.categorical if they are two classes",
            shown(first), table.line(first_row)));
  };
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (!label.is_multiple() && (conventions.is_missing(cell) || (are_numbers && stands_for_nothing(cell)))) {
      table.report(row, column, no_label);
      continue;
    }
    for (const std::string_view name : label.names_in(cell, conventions)) note(name, row);
    if (names.size() > most_classes) {
      table.report(row, column, fmt::format("which is one class more than the limit of {}", most_classes));
      break;
    }
  }
  if (label.is_multiple() && names.size() < 2) {
    table.report_header(
        fmt::format("column {} has {}, and several labels need at least two; check data.label_separator",
                    shown(label.name), names.empty() ? "no names" : "only the name " + shown(names[0])));
  } else if (names.size() == 1) {
    table.report(firsts.begin()->second.second, column, "as it does in every row, so there is nothing to learn");
  }
  return Names::sorted(std::move(names));
}

Label label_of_columns(const Table& table, std::span<const std::string> given) {
  std::vector<std::string> names;
  names.reserve(given.size());
  for (const std::string& name : given) names.emplace_back(table.name(table.column(name)));
  return {{.name = names[0], .kind = Kind::category, .categories = Names(names)}, /*has_columns=*/true};
}

/// Removes one of these pairs of signs from around a text, and tells whether there was one.
bool unwrap(std::string_view& text, Spellings pairs) {
  const auto encloses = [&](std::string_view pair) { return text.starts_with(pair[0]) && text.ends_with(pair[1]); };
  if (text.size() < 2 || std::ranges::none_of(pairs, encloses)) return false;
  text = trimmed(text.substr(1, text.size() - 2));
  return true;
}

/// Nothing if the job has to say.
std::optional<Kind> kind_of_numeric_label(const Numbers& numbers, std::size_t column, const Conventions& conventions) {
  const Table& table = numbers.table();
  const Values& values = numbers.read(column, Kind::number);
  const auto classes = are_classes(table.name(column), values, conventions);
  if (conventions.format > 1 && classes != true && has_padded_codes(table, column)) {
    std::set<std::string_view> codes;
    for (std::size_t row = 0; row < table.rows(); ++row) codes.insert(table.cell(row, column));
    return 2 * codes.size() <= table.rows() ? std::optional(Kind::category) : std::nullopt;
  }
  return classes ? std::optional(*classes ? Kind::category : Kind::number) : std::nullopt;
}

}  // namespace

std::vector<std::string_view> Label::names_in(std::string_view cell, const Conventions& conventions) const {
  if (conventions.is_missing(cell)) return {};
  if (separator.empty()) return {cell};
  // As pandas saves a list, and a database an array. In "[bug],[ui]" the brackets belong to the names.
  const bool is_list = cell.find_first_of("]}") + 1 == cell.size() && unwrap(cell, {"[]", "{}"});
  std::vector<std::string_view> names;
  while (!cell.empty()) {
    const bool is_quoted = is_list && (cell[0] == '\'' || cell[0] == '"');
    const std::size_t end = std::min(cell.find(separator, is_quoted ? cell.find(cell[0], 1) : 0), cell.size());
    std::string_view name = trimmed(cell.substr(0, end));
    if (is_quoted) unwrap(name, {"''", "\"\""});
    if (!name.empty()) names.push_back(name);
    cell = trimmed(cell.substr(std::min(end + separator.size(), cell.size())));
  }
  return names;
}

Label survey_label(const Numbers& numbers, const data::CsvOptions& options, std::span<const Role> roles) {
  const Table& table = numbers.table();
  if (!options.labels.empty()) return label_of_columns(table, options.labels);
  const Conventions& conventions = numbers.conventions();
  const std::size_t column = table.column(options.label);
  const Role role = roles[column];
  Label label{{.name = std::string(table.name(column)), .kind = Kind::category, .is_exact = role == Role::categorical}};
  label.separator = options.label_separator;
  const bool holds_numbers =
      !label.is_multiple() &&
      (role == Role::numeric || (role == Role::unsaid && kind_of(table, column, conventions) == Kind::number));
  if (options.task == CsvTask::regression ||
      (options.task == CsvTask::automatic && holds_numbers && role == Role::numeric)) {
    label.kind = Kind::number;
  } else if (options.task == CsvTask::automatic && holds_numbers) {
    auto kind = kind_of_numeric_label(numbers, column, conventions);
    if (!kind && !options.text.empty()) kind = Kind::category;  // Sets of texts mostly number their classes.
    label.kind = kind.value_or(Kind::number);
    if (!kind) {
      table.report_header(fmt::format(
          R"(column {} holds whole numbers, which may be classes or amounts; set data.task to "classification" or "regression")",
          shown(label.name)));
    }
  }
  if (label.kind == Kind::category) {
    label.categories = classes_in(table, label, holds_numbers, conventions);
    return label;
  }
  const Values& values = numbers.read(column, Kind::number);
  label.notation = values.notation;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (std::isnan(values.numbers[row])) table.report(row, column, no_label);
  }
  return label;
}

}  // namespace troupe::detail::csv
