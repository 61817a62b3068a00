#include "troupe/data/detail/tables/targets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/listing.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

TensorType target_type(const Schema& schema) {
  const Label& label = schema.label;
  const std::int64_t width = label.is_multiple() ? std::ssize(label.categories.all()) : 1;
  if (schema.weight) return {DType::f32, {width + 1}};
  if (label.is_multiple()) return {DType::f32, {width}};
  return {label.kind == Kind::category ? DType::i32 : DType::f32, {}};
}

std::optional<bool> yes_or_no(std::string_view cell) {
  if (const auto number = parse_any_number(cell); number == 0 || number == 1) return number == 1;
  if (is_one_of(cell, {"yes", "y", "true", "t", "x", "✓", "✔"})) return true;
  if (is_one_of(cell, {"no", "n", "false", "f"})) return false;
  return {};
}

/// People who tick what applies leave the rest empty. But beside a "no", an empty cell may mean that nobody knows.
std::vector<bool> read_ticks(const Table& table, std::size_t column, const Conventions& conventions) {
  std::vector<bool> ticks(table.rows());
  std::vector<std::size_t> empty;
  bool says_no = false;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (conventions.is_missing(cell)) {
      empty.push_back(row);
    } else if (const auto answer = yes_or_no(cell)) {
      ticks[row] = *answer;
      says_no = says_no || !*answer;
    } else {
      table.report(row, column, "expected 1 or 0, yes or no, or true or false, since data.label lists several columns");
    }
  }
  for (const std::size_t row : empty) {
    if (says_no || !table.cell(row, column).empty()) table.report(row, column, no_label);
  }
  return ticks;
}

}  // namespace

std::span<const double> read_weights(const Numbers& numbers, std::string_view column_name) {
  const Table& table = numbers.table();
  const std::size_t column = table.column(column_name);
  const std::vector<double>& weights = numbers.read(column, Kind::number).numbers;
  for (std::size_t row = 0; row < weights.size(); ++row) {
    if (std::isnan(weights[row]))
      table.report(row, column, "but each row needs a weight; fill it in or remove the row");
    if (weights[row] < 0) table.report(row, column, "expected a weight that is not negative");
  }
  return weights;
}

Targets::Targets(const Schema& schema, std::size_t rows)
    : rows_(rows),
      classes_(schema.label.categories.all().size()),
      type_(target_type(schema)),
      values_(schema.label.is_multiple() ? 0 : rows),
      starts_(schema.label.is_multiple() ? rows + 1 : 0),
      weights_(schema.weight ? rows : 0, 1) {}

Targets::Targets(const Numbers& numbers, const Schema& schema, std::string_view source_of_classes)
    : Targets(schema, numbers.table().rows()) {
  const Table& table = numbers.table();
  if (schema.label.has_columns) {
    read_columns(table, schema);
  } else if (schema.label.kind == Kind::category) {
    read_names(table, schema, source_of_classes);
  } else {
    read_numbers(numbers, schema.label);
  }
  if (!schema.weight) return;
  if (!table.has_column(schema.weight->name)) {
    weights_.assign(rows_, schema.weight->mean);
    notes_.push_back(
        fmt::format("the rows to evaluate on have no column {}, so all weigh the same", shown(schema.weight->name)));
    return;
  }
  std::ranges::copy(read_weights(numbers, schema.weight->name), weights_.begin());
  if (std::ranges::count(weights_, 0) == std::ssize(weights_)) {
    table.report_header(fmt::format("column {} gives every row the weight 0", shown(schema.weight->name)));
  }
}

void Targets::read_numbers(const Numbers& numbers, const Label& label) {
  const std::size_t column = numbers.table().column(label.name);
  const std::vector<double>& values = numbers.read(column, label.kind, label.notation).numbers;
  for (std::size_t row = 0; row < rows_; ++row) {
    if (std::isnan(values[row])) numbers.table().report(row, column, no_label);
    values_[row] = std::bit_cast<std::uint32_t>(static_cast<float>(values[row]));
  }
}

void Targets::read_names(const Table& table, const Schema& schema, std::string_view source_of_classes) {
  constexpr std::size_t most_suggestions = 20;
  const Label& label = schema.label;
  const std::size_t column = table.column(label.name);
  std::map<std::string_view, std::string> suggestions;
  const auto report_unknown = [&](std::size_t row, std::string_view name) {
    if (suggestions.size() < most_suggestions && !suggestions.contains(name)) {
      const auto nearest = nearest_name(name.substr(0, 200), label.categories.all());
      suggestions[name] = nearest ? "; did you mean " + shown(*nearest) + '?' : "";
    }
    table.report(row, column,
                 fmt::format("{} is not a class of {}{}", label.is_multiple() ? "and " + shown(name) : "which",
                             source_of_classes, suggestions.contains(name) ? suggestions.at(name) : ""));
  };
  for (std::size_t row = 0; row < rows_; ++row) {
    const std::vector<std::string_view> names = label.names_in(table.cell(row, column), schema.conventions);
    if (names.empty() && !label.is_multiple()) table.report(row, column, no_label);
    std::set<std::uint32_t> found;
    for (const std::string_view name : names) {
      if (const auto number = label.categories.find(name)) {
        found.insert(*number);
      } else {
        report_unknown(row, name);
      }
    }
    if (label.is_multiple()) {
      values_.insert(values_.end(), found.begin(), found.end());
      starts_[row + 1] = values_.size();
    } else if (!found.empty()) {
      values_[row] = *found.begin();
    }
  }
}

void Targets::read_columns(const Table& table, const Schema& schema) {
  std::vector<std::vector<bool>> ticks;
  ticks.reserve(classes_);
  for (const std::string& name : schema.label.categories.all()) {
    ticks.push_back(read_ticks(table, table.column(name), schema.conventions));
  }
  for (std::size_t row = 0; row < rows_; ++row) {
    for (std::uint32_t number = 0; number < classes_; ++number) {
      if (ticks[number][row]) values_.push_back(number);
    }
    starts_[row + 1] = values_.size();
  }
}

std::span<const std::uint32_t> Targets::classes_of(std::size_t row) const {
  if (starts_.empty()) return std::span(values_).subspan(row, classes_ > 0 ? 1 : 0);
  return std::span(values_).subspan(starts_[row], starts_[row + 1] - starts_[row]);
}

std::vector<std::int64_t> Targets::count_classes(std::span<const std::size_t> rows) const {
  std::vector<std::int64_t> counts(classes_);
  for (const std::size_t row : rows) {
    for (const std::uint32_t number : classes_of(row)) ++counts[number];
  }
  return counts;
}

void Targets::scale_weights(double mean) {
  for (double& weight : weights_) weight /= mean;
}

void Targets::write(std::size_t row, std::span<std::byte> target) const {
  const auto put = [&](std::size_t place, auto value) {
    std::memcpy(target.data() + (place * sizeof value), &value, sizeof value);
  };
  if (!starts_.empty()) {
    std::ranges::fill(target, std::byte{0});
    for (const std::uint32_t number : classes_of(row)) put(number, 1.0F);
  } else if (classes_ > 0 && !weights_.empty()) {
    put(0, static_cast<float>(values_[row]));
  } else {
    put(0, values_[row]);
  }
  if (!weights_.empty()) put(type_.size() - 1, static_cast<float>(weights_[row]));
}

std::uint64_t Targets::fingerprint(std::uint64_t seed) const {
  if (!starts_.empty()) seed = content_digest(std::as_bytes(std::span(starts_)), seed);
  if (!weights_.empty()) seed = content_digest(std::as_bytes(std::span(weights_)), seed);
  return content_digest(values(), seed);
}

}  // namespace troupe::detail::csv
