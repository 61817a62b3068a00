#pragma once

#include "troupe/data/csv.hpp"
#include "troupe/data/detail/csv/columns.hpp"
#include "troupe/data/detail/csv/words.hpp"

namespace troupe::detail::csv {

constexpr std::int64_t most_inputs = 65536;
constexpr std::string_view no_label = "but each row needs a label; fill it in or remove the row";

/// A column that the model is given, or that it predicts.
struct Column {
  std::string name;
  Kind kind = Kind::number;
  double mean = 0;
  double deviation = 1;
  bool flags_missing = false;  ///< Whether a second input is 1 where the number is missing.
  Names categories;

  /// How many inputs it makes.
  std::int64_t width() const { return kind == Kind::category ? std::ssize(categories.all()) : flags_missing ? 2 : 1; }
};

struct TextColumn {
  std::string name;
  std::int64_t context = 0;
  Words words;
};

/// All that was learnt from the training file. It has either `inputs` or a `text`.
struct Schema {
  Conventions conventions;
  Column label;
  std::vector<Column> inputs;
  std::optional<TextColumn> text;
  std::vector<std::string> unused;  ///< The columns that tell nothing. They are not saved.

  /// How many values an input has.
  std::int64_t width() const;

  /// The columns that a file needs.
  std::vector<std::string> names(bool with_label) const;
};

/// The kinds of the columns and the classes come from all rows; statistics, categories and words only from `training`.
Schema learn_schema(const Table& table, std::span<const std::size_t> training, const data::CsvOptions& options);

std::string to_json(const Schema& schema);
Schema parse_schema(std::string_view text, std::string_view origin);

}  // namespace troupe::detail::csv
