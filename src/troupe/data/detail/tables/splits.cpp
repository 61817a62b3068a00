#include "troupe/data/detail/tables/splits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/preparation.hpp"
#include "troupe/data/detail/tables/row_sources.hpp"
#include "troupe/data/detail/tables/samples.hpp"
#include "troupe/data/detail/tables/sides.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

void check_options(const data::CsvOptions& options) {
  const auto expect = [](bool holds, std::string_view need) {
    if (!holds) throw InputError(fmt::format("reading a table takes {}", need));
  };
  for (const std::string& name : label_columns(options)) {
    expect(!folded(name).empty(), "the name of the column to predict");
  }
  expect(
      options.labels.empty() || (options.labels.size() > 1 && options.label.empty() && options.label_separator.empty()),
      "either one label, or at least two columns of labels");
  expect(options.task != data::CsvTask::regression || (options.labels.empty() && options.label_separator.empty()),
         "a single label for a regression");
  expect(
      options.time.empty() || (options.group.empty() && !std::holds_alternative<std::filesystem::path>(options.valid)),
      "a fraction and no group, to hold rows out by time");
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

bool shares_a_class(const Table& table, const Label& label, const Conventions& conventions) {
  const std::size_t column = table.column(label.name);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (const std::string_view name : label.names_in(table.cell(row, column), conventions)) {
      if (label.categories.find(name)) return true;
    }
  }
  return false;
}

/// Classes that the model has never seen are a new task. Among some that it knows, one is more likely a slip.
bool has_new_label(const Numbers& numbers, const data::CsvOptions& options, const Start& start) {
  if (start.schema == nullptr) return true;
  if (is_first_edition()) return false;
  Label label = start.schema->label;
  if (start.has_new_head || label.separator.empty() != options.label_separator.empty()) return true;
  if (options.task == (label.kind == Kind::category ? data::CsvTask::regression : data::CsvTask::classification))
    return true;
  label.separator = options.label_separator;
  return label.kind == Kind::category && !label.has_columns &&
         !shares_a_class(numbers.table(), label, numbers.conventions());
}

Schema carried_over(const Numbers& numbers, const data::CsvOptions& options, const Start& start, bool is_label_new) {
  const Table& table = numbers.table();
  Schema schema = *start.schema;
  schema.conventions = numbers.conventions();
  if (start.text) schema.text = survey_text(table, *start.text);
  if (is_label_new) schema.label = survey_label(numbers, options, roles_in(table, options));
  schema.label.separator = options.label_separator;
  std::vector<bool> is_used(table.columns());
  for (const std::string& name : schema.names(true)) {
    if (is_used[table.column(name)])
      table.refuse_header(fmt::format("{} is the label, and an input of model.from", shown(name)));
    is_used[table.column(name)] = true;
  }
  if (!options.weight.empty()) is_used[table.column(options.weight)] = true;
  for (std::size_t column = 0; !schema.text && column < table.columns(); ++column) {
    if (is_used[column] || table.name(column).empty()) continue;
    schema.left_out["are no inputs of model.from"].emplace_back(table.name(column));
  }
  if (is_label_new) table.refuse_faults();
  return schema;
}

/// The columns of text, if they are the input.
std::optional<TextColumn> text_of(const data::CsvOptions& options, const Start& start) {
  if (start.text) return start.text;
  if (start.schema != nullptr) return start.schema->text;
  return options.text.empty() ? std::nullopt : std::optional(TextColumn{.name = options.text});
}

/// The columns that the training file needs.
std::vector<std::string> wanted_by(const data::CsvOptions& options, const Start& start) {
  std::vector<std::string> wanted = label_columns(options);
  if (const auto text = text_of(options, start)) {
    std::ranges::copy(text->columns(), std::back_inserter(wanted));
  } else if (start.schema != nullptr) {
    std::ranges::copy(start.schema->names(false), std::back_inserter(wanted));
  }
  for (const std::string& name : {options.weight, options.group, options.time}) {
    if (!name.empty()) wanted.push_back(name);
  }
  return wanted;
}

Schema surveyed(const Numbers& numbers, const data::CsvOptions& options, const Start& start, bool is_label_new) {
  const Table& table = numbers.table();
  const auto text = text_of(options, start);
  check_purposes(table, options, text ? text->columns() : std::vector<std::string>());
  Schema schema =
      start.schema != nullptr ? carried_over(numbers, options, start, is_label_new) : survey(numbers, options, text);
  schema.weight.reset();
  if (!options.weight.empty()) schema.weight = {.name = std::string(table.name(table.column(options.weight)))};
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

void note_untrained_classes(const Schema& schema, std::vector<std::string>& notes) {
  std::vector<std::string> names;
  for (std::size_t number = 0; number < schema.class_counts.size(); ++number) {
    if (schema.class_counts[number] == 0) names.push_back(shown(schema.label.categories.all()[number]));
  }
  if (!names.empty()) notes.push_back("classes that no training row has, and that cannot be learnt: " + listed(names));
}

/// Down to what the texts need, with some room for later ones.
void fit_context(TextColumn& text, const Inputs& training, const Inputs* valid) {
  constexpr std::int64_t least = 64;
  const std::int64_t longest = std::max({least, training.longest(), valid != nullptr ? valid->longest() : 0});
  text.context = std::min(text.context, (longest + 15) / 16 * 16);
}

/// One of the job's own files.
struct JobTable {
  JobTable(const std::filesystem::path& path, std::span<const std::string> wanted, const Conventions& conventions,
           const data::CsvOptions& options, const Start& start)
      : table(read_table_file(path, conventions.encoding, wanted), wanted, reading(options, start)),
        numbers(table, with_encoding(conventions), source(options, start)) {}
  JobTable(const JobTable&) = delete;

  Table table;
  Numbers numbers;

 private:
  static TableOptions reading(const data::CsvOptions& options, const Start& start) {
    TableOptions reading = start.schema != nullptr ? options_for(*start.schema) : TableOptions();
    if (const auto text = text_of(options, start)) reading.texts = text->columns();
    reading.keeps_footer = splits_as_first_edition();  // That split follows from the number of rows.
    return reading;
  }

  /// An earlier job's keys only settle doubt.
  static Source source(const data::CsvOptions& options, const Start& start) {
    const bool is_bound = start.schema == nullptr || (!is_first_edition() && (options.decimal || options.date_order));
    return is_bound ? Source::job : Source::later;
  }

  Conventions with_encoding(Conventions conventions) const {
    if (conventions.encoding.empty() && !is_first_edition()) conventions.encoding = table.encoding();
    return conventions;
  }
};

/// Nothing if all rows are trained on. If the options name a file to evaluate on, it is read into `valid`.
std::optional<Split> split_rows(const Numbers& numbers, const Schema& schema, const Targets& targets,
                                const data::CsvOptions& options, const Start& start, std::optional<JobTable>& valid) {
  if (std::holds_alternative<std::monostate>(options.valid)) return {};
  const Copies copies(numbers, schema);
  if (const double* const fraction = std::get_if<double>(&options.valid)) {
    return hold_out_rows(copies, targets, options, *fraction);
  }
  std::vector<std::string> wanted = copies.names();
  if (!options.group.empty()) wanted.push_back(options.group);
  valid.emplace(std::get<std::filesystem::path>(options.valid), wanted, schema.conventions, options, start);
  if (is_first_edition() && options.group.empty()) return {};
  return leave_out_rows(copies, valid->numbers, options);
}

}  // namespace

data::Splits read_splits(const data::CsvOptions& options, const Start& start) {
  check_options(options);
  const JobTable own(options.path, wanted_by(options, start), conventions_of(options, start.schema), options, start);
  const auto& [table, numbers] = own;
  if (table.rows() < 2) table.refuse_header("there is only one row below this header, which is too few to learn from");
  const bool is_label_new = has_new_label(numbers, options, start);
  Schema schema = surveyed(numbers, options, start, is_label_new);
  const std::string known =
      is_label_new ? "the training data"
                   : fmt::format(R"(model.from (to learn other classes, set model.new = ["{}"]))", start.head);
  Targets targets(numbers, schema, known);
  // An earlier model's inputs are known already, so one message can tell their faults too.
  auto inputs = start.schema != nullptr || start.text ? read_inputs(numbers, schema) : nullptr;
  table.refuse_faults();

  std::optional<JobTable> valid;
  std::optional<Split> split = split_rows(numbers, schema, targets, options, start, valid);
  const std::vector<std::size_t> training = rows_of(split, table.rows());
  if (is_label_new) learn_label(schema, numbers, training);
  if (schema.weight) learn_weight(*schema.weight, numbers, training);
  schema.class_counts = targets.count_classes(training);
  if (split && !(options.group.empty() && options.time.empty())) note_untrained_classes(schema, split->notes);
  if (!inputs) {
    learn_inputs(schema, numbers, training, options);
    inputs = read_inputs(numbers, schema);
  }
  auto valid_inputs = valid ? read_inputs(valid->numbers, schema) : nullptr;
  if (start.text && options.context == 0) fit_context(schema.text.value(), *inputs, valid_inputs.get());

  data::Splits splits{.train = labelled_samples(table, schema, std::move(inputs), std::move(targets)),
                      .classes = std::ssize(schema.label.categories.all())};
  if (valid) {
    splits.valid = labelled_samples(valid->table, schema, std::move(valid_inputs), {valid->numbers, schema, known});
  }
  if (split) splits = apply_split(splits, *split, valid.has_value());
  if (splits.valid && splits.classes > 0) {
    splits.valid =
        with_row_sources(splits.valid, valid ? valid->table : table, schema, valid ? nullptr : &split->valid);
  }
  splits.preparation = std::make_shared<TablePreparation>(std::move(schema));
  return splits;
}

}  // namespace troupe::detail::csv
