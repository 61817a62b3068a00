#include "troupe/data/detail/tables/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "troupe/data/detail/tables/counters.hpp"
#include "troupe/data/detail/tables/targets.hpp"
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
  std::vector<bool> is_taken(table.columns());
  for (const std::string& name : schema.label.columns()) is_taken[table.column(name)] = true;
  for (const std::string& name : {options.weight, options.group}) {
    if (!name.empty()) is_taken[table.column(name)] = true;
  }
  std::vector<Column> counters;
  for (std::size_t column = 0; column < table.columns(); ++column) {
    const std::string name(table.name(column));
    const Role role = roles[column];
    // A first column without a name is where pandas and R put row numbers.
    if (is_taken[column] || role == Role::ignored || (column == 0 && name.empty())) continue;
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
  for (const std::string& name : label_columns(options)) {
    if (roles[table.column(name)] != Role::ignored) continue;
    table.report_header(fmt::format("{} is the label, and is in data.ignore", shown(name)));
  }
  return roles;
}

std::vector<std::string> label_columns(const data::CsvOptions& options) {
  return options.labels.empty() ? std::vector{options.label} : options.labels;
}

void check_purposes(const Table& table, const data::CsvOptions& options, std::span<const std::string> texts) {
  std::map<std::size_t, std::string_view> purposes;
  const auto claim = [&](const std::string& name, std::string_view purpose) {
    if (name.empty()) return;
    const auto [entry, is_first] = purposes.emplace(table.column(name), purpose);
    if (is_first) return;
    table.report_header(entry->second == purpose
                            ? fmt::format("{} is named twice as the {}", shown(name), purpose)
                            : fmt::format("{} is both the {} and the {}", shown(name), purpose, entry->second));
  };
  for (const std::string& name : label_columns(options)) claim(name, "label");
  claim(options.weight, "weight");
  const auto before_texts = purposes;
  for (const std::string& name : texts) claim(name, "text");
  purposes = before_texts;  // Pairs of texts may well be grouped by their first.
  claim(options.group, "group");
  claim(options.time, "time");
}

TextColumn survey_text(const Table& table, TextColumn text) {
  for (std::string* const name : {&text.name, &text.second}) {
    if (name->empty()) continue;
    const std::size_t column = table.column(*name);
    std::size_t row = 0;
    while (row < table.rows() && table.cell(row, column).empty()) ++row;
    if (row == table.rows()) {
      table.report_header(fmt::format("column {} holds no text; name another in data.text", shown(*name)));
    }
    *name = table.name(column);
  }
  return text;
}

Schema survey(const Numbers& numbers, const data::CsvOptions& options, std::optional<TextColumn> text) {
  const Table& table = numbers.table();
  const std::vector<Role> roles = roles_in(table, options);
  Schema schema{.conventions = numbers.conventions(), .label = survey_label(numbers, options, roles)};
  if (text) {
    schema.text = survey_text(table, std::move(*text));
  } else {
    survey_inputs(schema, numbers, options, roles);
  }
  if (!options.weight.empty()) read_weights(numbers, options.weight);
  table.refuse_faults();
  return schema;
}

}  // namespace troupe::detail::csv
