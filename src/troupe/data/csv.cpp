#include "troupe/data/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/data/detail/tables/keys.hpp"
#include "troupe/data/detail/tables/preparation.hpp"
#include "troupe/data/detail/tables/splits.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/text_file.hpp"
#include "troupe/data/detail/valid_key.hpp"

namespace troupe {
namespace detail::csv {
namespace {

/// Empty if the key is not there.
std::string read_column(const Config& config, std::string_view key) {
  const auto name = config.find<std::string>(key);
  config.require(!name || !folded(*name).empty(), key, "the name of a column");
  return name.value_or("");
}

/// At least one.
std::vector<std::string> read_columns(const Config& config, std::string_view key) {
  const auto names = config.holds<std::vector<std::string>>(key) ? config.get<std::vector<std::string>>(key)
                                                                 : std::vector{read_column(config, key)};
  const auto is_blank = [](const std::string& name) { return folded(name).empty(); };
  config.require(!names.empty() && std::ranges::none_of(names, is_blank), key, "the name of a column");
  return names;
}

template <class Enum>
Enum read_choice(const Config& config, std::string_view key, const std::vector<std::string>& choices) {
  return static_cast<Enum>(std::ranges::find(choices, config.choice(key, choices, choices[0])) - choices.begin());
}

std::vector<std::string> read_list(const Config& config, std::string_view key) {
  if (config.holds<std::string>(key)) return {config.get<std::string>(key)};
  return config.get(key, std::vector<std::string>());
}

void read_label(const Config& config, data::CsvOptions& options) {
  std::vector<std::string> labels = read_columns(config, "data.label");
  if (const auto separator = config.find<std::string>("data.label_separator")) {
    config.require(!separator->empty() && labels.size() == 1, "data.label_separator",
                   R"(a sign such as "," or "|", with a single column in data.label)");
    options.label_separator = *separator;
  }
  const bool is_multiple = labels.size() > 1 || !options.label_separator.empty();
  config.require(!is_multiple || options.task != data::CsvTask::regression, "data.task",
                 R"("classification", since there are several labels; a regression predicts one column)");
  if (labels.size() == 1) {
    options.label = labels[0];
  } else {
    options.labels = std::move(labels);
  }
}

/// The keys that any table has. A job on texts seldom needs those of numbers, so their defaults are not written into
/// it.
data::CsvOptions read_options(const Config& config, bool has_texts) {
  data::CsvOptions options{.path = config.path("data.path"),
                           .categorical = read_list(config, "data.categorical"),
                           .missing = read_list(config, "data.missing"),
                           .encoding = read_encoding_key(config),
                           .weight = read_column(config, "data.weight"),
                           .group = read_column(config, "data.group"),
                           .time = read_column(config, "data.time")};
  if (!has_texts || config.find<std::string>("data.task")) {
    options.task = read_choice<data::CsvTask>(config, "data.task", {"auto", "classification", "regression"});
  } else if (is_first_edition()) {
    options.task = data::CsvTask::classification;
  }
  if (!has_texts || config.find<std::string>("data.decimal")) {
    const std::string mark = config.choice("data.decimal", {"auto", ".", ","}, "auto");
    if (mark != "auto") options.decimal = mark[0];
  }
  if (config.find<std::string>("data.date_order")) {
    options.date_order = read_choice<data::DateOrder>(config, "data.date_order", order_names);
  }
  read_label(config, options);
  read_valid(config, "a file", options.valid);
  if (!options.time.empty()) {
    config.require(options.group.empty(), "data.group",
                   "none, since rows are held out by data.time; choose one of them");
    config.require(!config.holds<std::string>("data.valid"), "data.valid",
                   "a fraction, since data.time holds out the latest rows");
  }
  return options;
}

std::set<std::string> folded_names(const std::vector<std::string>& names) {
  std::set<std::string> set;
  for (const std::string& name : names) set.insert(folded(name));
  return set;
}

Start start_of(const Config& config, const data::CsvOptions& options, const data::Preparation* first,
               bool has_tokenizer = false, const std::string& head = "head") {
  if (first == nullptr) return {};
  const auto* const table = dynamic_cast<const TablePreparation*>(first);
  const bool is_alike = table != nullptr && table->schema().text.has_value() == !options.text.empty() &&
                        (table->tokenizer() != nullptr) == has_tokenizer;
  config.require(is_alike, "model.from",
                 options.text.empty() ? "a model that has learnt from a table's columns"
                                      : "a model that has learnt from a column of text");
  Start start{.schema = &table->schema(),
              .head = head,
              .has_new_head = matches(read_words(config, "model.new"), head + ".weight")};
  std::vector<std::string> labels = start.schema->label.columns();
  const bool is_same = folded_names(labels) == folded_names(label_columns(options));
  for (std::string& label : labels) label = shown(label);
  config.require(
      start.has_new_head || is_same, "data.label",
      fmt::format(R"({}, which model.from has learnt to predict; or set model.new = ["{}"])", listed(labels), head));
  return start;
}

data::Splits read_for_words(const Config& config, data::CsvOptions options, const data::Preparation* first) {
  if (is_first_edition() || config.find<std::int64_t>("model.context")) {
    options.context = read_size(config, "model.context", 64);
  }
  options.vocabulary = read_size(config, "model.vocab", options.vocabulary);
  config.require(options.context <= most_inputs, "model.context", "at most 65536");
  config.require(options.vocabulary >= 3, "model.vocab", "at least 3");
  data::Splits splits = read_splits(options, start_of(config, options, first));
  config.get("model.context", splits.preparation->signature().input.size());  // So that the run's job shows it.
  return splits;
}

data::Splits read_for_tokenizer(const Config& config, data::CsvOptions options, const data::Preparation* first,
                                TextColumn text, const std::string& head) {
  if (const auto context = config.find<std::int64_t>("data.context")) {
    const auto second = text.second.empty() ? std::nullopt : std::optional<std::string_view>("a");
    const std::int64_t least = std::ssize(text.tokenizer.value().encode_input("a", second, text.context).tokens);
    config.require(*context >= least && *context <= text.context, "data.context",
                   fmt::format("from {} up to {}, which is the most tokens that the model takes", least, text.context));
    options.context = text.context = *context;
  }
  Start start = start_of(config, options, first, /*has_tokenizer=*/true, head);
  start.text = std::move(text);
  data::Splits splits = read_splits(options, start);
  config.get("data.context", splits.preparation->signature().input.shape.back());  // So that the run's job shows it.
  return splits;
}

}  // namespace
}  // namespace detail::csv

data::Splits data::csv(const CsvOptions& options) { return detail::csv::read_splits(options); }

data::Splits detail::read_csv(const Config& config, const data::Preparation* first) {
  data::CsvOptions options = csv::read_options(config, /*has_texts=*/false);
  options.embed = true;
  options.ignore = csv::read_list(config, "data.ignore");
  options.numeric = csv::read_list(config, "data.numeric");
  return csv::read_splits(options, csv::start_of(config, options, first));
}

data::Splits detail::read_csv_texts(const Config& config, const data::Preparation* first,
                                    const PublishedText* published) {
  data::CsvOptions options = csv::read_options(config, /*has_texts=*/true);
  const std::vector<std::string> texts = csv::read_columns(config, "data.text");
  options.text = texts[0];
  if (published == nullptr) {
    config.require(texts.size() == 1, "data.text",
                   "one column; a pair of texts needs a pretrained encoder in model.from");
    return csv::read_for_words(config, std::move(options), first);
  }
  config.require(texts.size() <= 2, "data.text", "one column, or two for a pair of texts");
  return csv::read_for_tokenizer(config, std::move(options), first,
                                 {.name = texts[0],
                                  .second = texts.size() == 2 ? texts[1] : "",
                                  .context = std::min(published->longest, csv::most_inputs),
                                  .tokenizer = published->tokenizer},
                                 published->head);
}

std::shared_ptr<const data::Preparation> detail::csv_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<csv::TablePreparation>(csv::parse_schema(json, origin));
}

}  // namespace troupe
