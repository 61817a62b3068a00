#include "troupe/data/detail/tables/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "troupe/data/detail/tables/counters.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// Numbers of which some begin with a zero are codes if they are whole and recur, and else may be either.
Kind kind_of_padded(const Table& table, std::size_t column, std::span<const double> values) {
  std::size_t padded = 0;
  while (padded < table.rows() && (std::isnan(values[padded]) || !is_padded(table.cell(padded, column)))) ++padded;
  if (padded == table.rows()) return Kind::number;
  std::unordered_set<double> distinct;
  std::size_t filled = 0;
  bool are_whole = true;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    distinct.insert(value);
    ++filled;
    are_whole = are_whole && value == std::floor(value);
  }
  if (!are_whole || 2 * distinct.size() > filled) {
    table.report(padded, column,
                 "which may be a code or a number; list the column in data.categorical, data.numeric or data.ignore");
  }
  return Kind::category;
}

void survey_inputs(Schema& schema, const Numbers& numbers, const data::CsvOptions& options,
                   std::span<const Role> roles) {
  const Table& table = numbers.table();
  const std::size_t label = table.column(options.label);
  std::vector<Column> counters;
  for (std::size_t column = 0; column < table.columns(); ++column) {
    const std::string name(table.name(column));
    const Role role = roles[column];
    // A first column without a name is where pandas and R put row numbers.
    if (column == label || role == Role::ignored || (column == 0 && name.empty())) continue;
    const auto kind = role == Role::unsaid ? kind_of(table, column, schema.conventions)
                                           : std::optional(role == Role::numeric ? Kind::number : Kind::category);
    if (!kind && !name.empty()) schema.left_out["are empty"].push_back(name);
    if (kind && name.empty())
      table.report_header(fmt::format("column {} has values but no name; give it one", column + 1));
    if (!kind || name.empty() || !table.find_column(name)) continue;
    Column input{.name = name, .kind = *kind, .is_exact = role == Role::categorical};
    if (kind != Kind::category) input.notation = numbers.read(column, *kind).notation;
    if (kind == Kind::number && role == Role::unsaid) {
      const std::vector<double>& values = numbers.read(column, *kind).numbers;
      if (schema.conventions.format > 1 && input.notation.unit.empty() && counts_rows(table, column, values)) {
        counters.push_back(input);
        continue;
      }
      input.kind = kind_of_padded(table, column, values);
    }
    schema.inputs.push_back(input);
  }
  // A curve is tabulated at even steps of its one argument.
  if (schema.inputs.empty() && counters.size() == 1 && schema.label.kind == Kind::number &&
      !is_named_as_id(counters[0].name)) {
    std::swap(schema.inputs, counters);
  }
  for (const Column& counter : counters) schema.left_out[std::string(only_count_rows)].push_back(counter.name);
  // So that the order in the file does not matter.
  std::ranges::sort(schema.inputs, {}, [](const Column& input) { return std::pair(folded(input.name), input.name); });
}

}  // namespace

std::vector<Role> roles_in(const Table& table, const data::CsvOptions& options) {
  std::vector<Role> roles(table.columns());
  const auto assign = [&](const std::vector<std::string>& names, Role role) {
    for (const std::string& name : names) {
      for (const std::size_t column : table.columns_named(name)) {
        if (roles[column] != Role::unsaid && roles[column] != role) {
          table.report_header(
              fmt::format("{} is in more than one of data.ignore, data.categorical and data.numeric", shown(name)));
        }
        roles[column] = role;
      }
    }
  };
  assign(options.ignore, Role::ignored);
  assign(options.categorical, Role::categorical);
  assign(options.numeric, Role::numeric);
  if (roles[table.column(options.label)] == Role::ignored) {
    table.report_header(fmt::format("{} is the label, and is in data.ignore", shown(options.label)));
  }
  return roles;
}

Schema survey(const Numbers& numbers, const Conventions& conventions, const data::CsvOptions& options) {
  const Table& table = numbers.table();
  const std::vector<Role> roles = roles_in(table, options);
  Schema schema{.conventions = conventions, .label = survey_label(numbers, conventions, options, roles)};
  if (options.text.empty()) {
    survey_inputs(schema, numbers, options, roles);
  } else {
    const std::size_t column = table.column(options.text);
    if (column == table.column(options.label)) {
      table.report_header(fmt::format("{} is both the text and the label", shown(options.text)));
    }
    schema.text = {.name = std::string(table.name(column))};
  }
  table.refuse_faults();
  return schema;
}

}  // namespace troupe::detail::csv
