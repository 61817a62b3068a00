#include "troupe/data/csv.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/data/detail/tables/keys.hpp"
#include "troupe/data/detail/tables/preparation.hpp"
#include "troupe/data/detail/tables/splits.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/data/detail/valid_key.hpp"

namespace troupe {
namespace detail::csv {
namespace {

std::string read_column(const Config& config, std::string_view key) {
  std::string name = config.find<std::string>(key).value_or("");
  config.require(!folded(name).empty(), key, "the name of a column");
  return name;
}

std::vector<std::string> read_list(const Config& config, std::string_view key) {
  if (config.holds<std::string>(key)) return {config.get<std::string>(key)};
  return config.get(key, std::vector<std::string>());
}

/// The keys that any table has.
data::CsvOptions read_options(const Config& config) {
  data::CsvOptions options{.path = config.path("data.path"),
                           .label = read_column(config, "data.label"),
                           .categorical = read_list(config, "data.categorical"),
                           .missing = read_list(config, "data.missing"),
                           .encoding = read_encoding_key(config)};
  read_valid(config, "a file", options.valid);
  return options;
}

Start start_of(const Config& config, const data::CsvOptions& options, const data::Preparation* first) {
  if (first == nullptr) return {};
  const auto* const table = dynamic_cast<const TablePreparation*>(first);
  config.require(table != nullptr && table->schema().text.has_value() == !options.text.empty(), "model.from",
                 options.text.empty() ? "a model that has learnt from a table's columns"
                                      : "a model that has learnt from a column of text");
  Start start{.schema = &table->schema(), .has_new_head = matches(read_words(config, "model.new"), "head.weight")};
  const std::string& label = start.schema->label.name;
  config.require(
      start.has_new_head || folded(label) == folded(options.label), "data.label",
      fmt::format(R"({}, which model.from has learnt to predict; or set model.new = ["head"])", shown(label)));
  return start;
}

}  // namespace
}  // namespace detail::csv

data::Splits data::csv(const CsvOptions& options) { return detail::csv::read_splits(options); }

data::Splits detail::read_csv(const Config& config, const data::Preparation* first) {
  data::CsvOptions options = csv::read_options(config);
  options.embed = true;
  options.ignore = csv::read_list(config, "data.ignore");
  options.numeric = csv::read_list(config, "data.numeric");
  if (const std::string mark = config.choice("data.decimal", {"auto", ".", ","}, "auto"); mark != "auto") {
    options.decimal = mark[0];
  }
  const auto number_of = [&](std::string_view key, const std::vector<std::string>& choices) {
    return std::ranges::find(choices, config.choice(key, choices, choices[0])) - choices.begin();
  };
  options.task = static_cast<data::CsvTask>(number_of("data.task", {"auto", "classification", "regression"}));
  if (config.find<std::string>("data.date_order")) {
    options.date_order = static_cast<data::DateOrder>(number_of("data.date_order", csv::order_names));
  }
  return csv::read_splits(options, csv::start_of(config, options, first));
}

data::Splits detail::read_csv_texts(const Config& config, const data::Preparation* first,
                                    const PublishedText* /*published*/) {
  data::CsvOptions options = csv::read_options(config);
  options.task = data::CsvTask::classification;
  options.text = csv::read_column(config, "data.text");
  if (is_first_edition() || config.find<std::int64_t>("model.context")) {
    options.context = read_size(config, "model.context", 64);
  }
  options.vocabulary = read_size(config, "model.vocab", options.vocabulary);
  config.require(options.context <= csv::most_inputs, "model.context", "at most 65536");
  config.require(options.vocabulary >= 3, "model.vocab", "at least 3");
  data::Splits splits = csv::read_splits(options, csv::start_of(config, options, first));
  config.get("model.context", splits.preparation->signature().input.size());  // So that the run's job shows it.
  return splits;
}

std::shared_ptr<const data::Preparation> detail::csv_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<csv::TablePreparation>(csv::parse_schema(json, origin));
}

}  // namespace troupe
