#include "troupe/data/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "troupe/data/detail/csv/samples.hpp"
#include "troupe/data/detail/csv/values.hpp"
#include "troupe/data/detail/csv_keys.hpp"
#include "troupe/data/detail/in_place.hpp"
#include "troupe/data/detail/valid_key.hpp"
#include "troupe/data/hold_out.hpp"

namespace troupe {
namespace detail::csv {
namespace {

/// Samples that are their own numbers, to see which of them `hold_out` leaves for training.
class RowNumbers final : public InPlaceDataset {
 public:
  explicit RowNumbers(std::int64_t size) : InPlaceDataset(size, {DType::i32, {}}, {DType::i32, {0}}) {}

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> /*target*/) const override {
    const auto row = static_cast<std::int32_t>(index);
    std::memcpy(input.data(), &row, sizeof row);
  }
};

data::Splits split(const data::Splits& all, const data::CsvOptions& options) {
  const double* const fraction = std::get_if<double>(&options.valid);
  return fraction != nullptr ? data::hold_out(all, *fraction) : all;
}

std::vector<std::size_t> training_rows(const Table& table, const data::CsvOptions& options) {
  if (table.rows() < 2) table.refuse_header("there is only one row below this header, which is too few to learn from");
  const auto numbers = split({.train = std::make_shared<RowNumbers>(table.rows())}, options).train;
  std::vector<std::size_t> rows;
  for (std::int64_t i = 0; i < numbers->size(); ++i) {
    std::int32_t row = 0;
    numbers->copy_sample(i, std::as_writable_bytes(std::span(&row, 1)), {});
    rows.push_back(row);
  }
  std::ranges::sort(rows);
  return rows;
}

void check(const data::CsvOptions& options) {
  const auto expect = [](bool holds, std::string_view need) {
    if (!holds) throw InputError(fmt::format("reading a table takes {}", need));
  };
  expect(!folded(options.label).empty(), "the name of the column to predict");
  expect(!options.decimal || options.decimal == '.' || options.decimal == ',',
         "a point or a comma as the decimal mark");
  if (options.text.empty()) return;
  expect(options.context >= 1 && options.context <= most_inputs,
         fmt::format("a context from 1 to {} for a text", most_inputs));
  expect(options.vocabulary > Words::reserved, "a vocabulary of at least 3 for a text");
}

}  // namespace

data::Splits read_splits(std::string text, const data::CsvOptions& options) {
  check(options);
  std::vector wanted{options.label};
  if (!options.text.empty()) wanted.push_back(options.text);
  const Table table(std::exchange(text, {}), options.path.string(), wanted);
  refuse_totals(table, options.text);
  const auto preparation =
      std::make_shared<TablePreparation>(learn_schema(table, training_rows(table, options), options));
  data::Splits splits{.train = preparation->samples(table, Source::job, true),
                      .classes = std::ssize(preparation->signature().classes),
                      .preparation = preparation};
  if (const auto* file = std::get_if<std::filesystem::path>(&options.valid))
    splits.valid = preparation->labelled(*file, Source::job);
  return split(splits, options);
}

}  // namespace detail::csv

data::Splits data::csv(const CsvOptions& options) {
  return detail::csv::read_splits(detail::csv::read_text(options.path), options);
}

data::Splits detail::read_csv(const Config& config, data::CsvOptions defaults) {
  const auto read_name = [&](std::string_view key, std::string& name) {
    name = name.empty() ? config.find<std::string>(key).value_or("") : config.get(key, name);
    config.require(!csv::folded(name).empty(), key, "the name of a column");
  };
  const auto read_names = [&](std::string_view key, std::vector<std::string>& names) {
    names = config.holds<std::string>(key) ? std::vector{config.get<std::string>(key)} : config.get(key, names);
  };
  data::CsvOptions& options = defaults;
  options.path = config.path("data.path");
  read_name("data.label", options.label);
  read_names("data.categorical", options.categorical);
  read_names("data.missing", options.missing);
  if (options.context > 0) {
    read_name("data.text", options.text);
  } else {
    read_names("data.ignore", options.ignore);
    read_names("data.numeric", options.numeric);
    const std::string mark =
        config.choice("data.decimal", {"auto", ".", ","}, options.decimal ? std::string(1, *options.decimal) : "auto");
    options.decimal = mark == "auto" ? std::nullopt : std::optional(mark[0]);
  }
  if (options.task == data::CsvTask::automatic) {
    const std::vector<std::string> tasks = {"auto", "classification", "regression"};
    options.task =
        static_cast<data::CsvTask>(std::ranges::find(tasks, config.choice("data.task", tasks, "auto")) - tasks.begin());
  }
  read_valid(config, "a file", options.valid);
  return data::csv(options);
}

std::shared_ptr<const data::Preparation> detail::csv_preparation(std::string_view json, std::string_view origin) {
  return std::make_shared<csv::TablePreparation>(csv::parse_schema(json, origin));
}

}  // namespace troupe
