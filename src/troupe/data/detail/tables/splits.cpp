#include "troupe/data/detail/tables/splits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/copies.hpp"
#include "troupe/data/detail/tables/preparation.hpp"
#include "troupe/data/detail/tables/samples.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

void check_options(const data::CsvOptions& options) {
  const auto expect = [](bool holds, std::string_view need) {
    if (!holds) throw InputError(fmt::format("reading a table takes {}", need));
  };
  expect(!folded(options.label).empty(), "the name of the column to predict");
  expect(!options.decimal || options.decimal == '.' || options.decimal == ',',
         "a point or a comma as the decimal mark");
  expect(options.encoding.empty() || is_encoding(options.encoding), R"(an encoding such as "windows-1250")");
  if (options.text.empty()) return;
  expect(options.context >= 0 && options.context <= most_inputs,
         fmt::format("a context of at most {} for a text", most_inputs));
  expect(options.vocabulary > Words::reserved, "a vocabulary of at least 3 for a text");
}

/// What the job says, on top of what an earlier job has said.
Conventions conventions_of(const data::CsvOptions& options, const Schema* first) {
  if (first != nullptr && is_first_edition()) return first->conventions;
  Conventions conventions =
      first != nullptr ? first->conventions : Conventions{.format = is_first_edition() ? 1 : latest_format};
  for (const std::string& word : options.missing) {
    if (first == nullptr || !conventions.is_missing(word)) conventions.missing.push_back(folded(word));
  }
  if (options.decimal) conventions.decimal = options.decimal;
  if (options.date_order) conventions.date_order = options.date_order;
  if (!options.encoding.empty()) conventions.encoding = options.encoding;
  return conventions;
}

bool shares_a_class(const Table& table, const Column& label) {
  const std::size_t column = table.column(label.name);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (label.categories.find(table.cell(row, column))) return true;
  }
  return false;
}

/// Classes that the model has never seen are a new task. Among some that it knows, one is more likely a slip.
bool has_new_label(const Table& table, const data::CsvOptions& options, const Start& start) {
  if (is_first_edition()) return false;
  const Column& label = start.schema->label;
  if (start.has_new_head) return true;
  if (options.task == (label.kind == Kind::category ? data::CsvTask::regression : data::CsvTask::classification))
    return true;
  return label.kind == Kind::category && !shares_a_class(table, label);
}

Schema carried_over(const Numbers& numbers, const Conventions& conventions, const data::CsvOptions& options,
                    const Schema& first, bool is_label_new) {
  const Table& table = numbers.table();
  Schema schema = first;
  schema.conventions = conventions;
  if (is_label_new) schema.label = survey_label(numbers, conventions, options, roles_in(table, options));
  std::vector<bool> is_used(table.columns());
  for (const std::string& name : schema.names(true)) {
    if (is_used[table.column(name)])
      table.refuse_header(fmt::format("{} is the label, and an input of model.from", shown(name)));
    is_used[table.column(name)] = true;
  }
  for (std::size_t column = 0; !schema.text && column < table.columns(); ++column) {
    if (is_used[column] || table.name(column).empty()) continue;
    schema.left_out["are no inputs of model.from"].emplace_back(table.name(column));
  }
  if (is_label_new) table.refuse_faults();
  return schema;
}

std::vector<std::size_t> rows_of(const std::optional<Split>& split, std::size_t all) {
  std::vector<std::size_t> rows(split ? split->train.size() : all);
  std::iota(rows.begin(), rows.end(), 0);
  if (!split) return rows;
  for (std::size_t& row : rows) row = split->train[static_cast<std::int64_t>(row)];
  std::ranges::sort(rows);
  return rows;
}

}  // namespace

data::Splits read_splits(const data::CsvOptions& options, const Start& start) {
  check_options(options);
  const Schema* const first = start.schema;
  Conventions conventions = conventions_of(options, first);
  std::vector<std::string> wanted = first != nullptr ? first->names(false) : std::vector<std::string>();
  wanted.push_back(options.label);
  if (first == nullptr && !options.text.empty()) wanted.push_back(options.text);
  TableOptions reading = first != nullptr ? options_for(*first) : TableOptions{.text = options.text};
  reading.keeps_footer = splits_as_first_edition();  // That split follows from the number of rows.
  const Table table(read_table_file(options.path, conventions.encoding, wanted), wanted, reading);
  if (table.rows() < 2) table.refuse_header("there is only one row below this header, which is too few to learn from");
  if (conventions.encoding.empty() && !is_first_edition()) conventions.encoding = table.encoding();

  // An earlier job's keys only settle doubt.
  const bool is_bound = first == nullptr || (!is_first_edition() && (options.decimal || options.date_order));
  const Source source = is_bound ? Source::job : Source::later;
  const Numbers numbers(table, conventions, source);
  const bool is_label_new = first == nullptr || has_new_label(table, options, start);
  Schema schema = first != nullptr ? carried_over(numbers, conventions, options, *first, is_label_new)
                                   : survey(numbers, conventions, options);

  std::optional<Table> valid_table;
  std::optional<Numbers> valid;
  std::optional<Split> split;
  if (const auto* const file = std::get_if<std::filesystem::path>(&options.valid)) {
    const Copies copies(numbers, schema);
    wanted = copies.names();
    valid_table.emplace(read_table_file(*file, conventions.encoding, wanted), wanted, reading);
    valid.emplace(*valid_table, conventions, source);
    if (!is_first_edition()) split = copies.leave_out(*valid);
  } else if (const double* const fraction = std::get_if<double>(&options.valid)) {
    split = Copies(numbers, schema).hold_out(*fraction);
  }

  const std::vector<std::size_t> training = rows_of(split, table.rows());
  if (is_label_new) learn_label(schema, numbers, training);
  if (first == nullptr) learn_inputs(schema, numbers, training, options);
  const std::string_view known =
      is_label_new ? "the training data" : R"(model.from (to learn other classes, set model.new = ["head"]))";
  data::Splits splits{.train = labelled_samples(numbers, schema, known),
                      .valid = valid ? labelled_samples(*valid, schema, known) : nullptr,
                      .classes = std::ssize(schema.label.categories.all())};
  splits.preparation = std::make_shared<TablePreparation>(std::move(schema));
  return split ? apply_split(splits, std::move(*split), valid.has_value()) : splits;
}

}  // namespace troupe::detail::csv
