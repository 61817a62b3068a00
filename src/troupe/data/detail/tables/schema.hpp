#pragma once

#include "troupe/data/csv.hpp"
#include "troupe/data/detail/tables/names.hpp"
#include "troupe/data/detail/tables/numbers.hpp"
#include "troupe/data/detail/tables/words.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail::csv {

constexpr std::int64_t most_inputs = 65536;
constexpr std::size_t few_categories = 32;  ///< Beyond these, one that occurs once is taken for an id.
constexpr std::string_view only_count_rows = "only count rows (data.numeric keeps one)";

/// A column that the model is given, or that it predicts.
struct Column {
  std::string name;
  Kind kind = Kind::number;
  Notation notation;
  double mean = 0;
  double deviation = 1;
  bool flags_missing = false;  ///< Whether a second input is 1 where the number is missing.
  Names categories;
  bool is_embedded = false;  ///< Whether a category is given by its number, and not one-hot.
  bool is_exact = false;     ///< Whether each spelling is a category of its own. It is not saved.

  /// How many inputs it makes.
  std::int64_t width() const;

  /// What cells of one category have in common.
  std::string key_of(std::string_view cell, const Conventions& conventions) const;

  /// For each row of a table, a digest of the key of its category.
  std::vector<std::uint64_t> key_digests(const Table& table, const Conventions& conventions) const;
};

/// What a model predicts: a number, one of the categories, or any number of them.
struct Label : Column {
  bool has_columns = false;  ///< Whether each category is a column of yes and no. The name is then the first of them.
  std::string separator;     ///< What stands between the names in a cell, if it may hold several.

  bool is_multiple() const { return has_columns || !separator.empty(); }

  /// The names of the columns that hold it.
  std::vector<std::string> columns() const { return has_columns ? categories.all() : std::vector{name}; }

  /// The names in a cell: those of a list such as `a|b` or `['a', 'b']`, or else the cell itself, unless it is missing.
  std::vector<std::string_view> names_in(std::string_view cell, const Conventions& conventions) const;
};

struct TextColumn {
  std::string name;
  std::string second;  ///< The other column of a pair of texts, which needs a tokenizer.
  std::int64_t context = 0;
  Words words;
  std::optional<data::Tokenizer> tokenizer;  ///< A published model's, in place of the words.

  std::vector<std::string> columns() const { return second.empty() ? std::vector{name} : std::vector{name, second}; }
  std::int64_t vocabulary() const { return tokenizer ? tokenizer->size() : words.vocabulary(); }
};

struct WeightColumn {
  std::string name;
  double mean = 1;  ///< Weights are divided by it, so that their unit makes no difference.
};

/// All that was learnt from the training file. It has either `inputs` or a `text`.
struct Schema {
  Conventions conventions;
  Label label;
  std::vector<Column> inputs;
  std::optional<TextColumn> text;
  std::optional<WeightColumn> weight;

  // These are not saved.
  std::map<std::string, std::vector<std::string>> left_out;  ///< Columns, by the reason.
  std::vector<std::int64_t> class_counts;

  /// How many values an input has.
  std::int64_t width() const;

  /// The columns that a file needs.
  std::vector<std::string> names(bool with_label) const;
};

/// Completes a survey with what may come only from the `training` rows: statistics, categories and words.
void learn_label(Schema& schema, const Numbers& numbers, std::span<const std::size_t> training);
void learn_weight(WeightColumn& weight, const Numbers& numbers, std::span<const std::size_t> training);
void learn_inputs(Schema& schema, const Numbers& numbers, std::span<const std::size_t> training,
                  const data::CsvOptions& options);

std::string to_json(const Schema& schema);
Schema parse_schema(std::string_view text, std::string_view origin);

}  // namespace troupe::detail::csv
