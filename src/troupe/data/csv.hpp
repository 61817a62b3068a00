#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "troupe/data/dataset.hpp"

namespace troupe::data {

enum class CsvTask { automatic, classification, regression };

/// Of dates such as 01/02/03.
enum class DateOrder { day_first, month_first, year_first };

/// Columns are named as in the header, in any letter case.
struct CsvOptions {
  std::filesystem::path path;
  std::string label;  ///< The column to predict.
  /// What to evaluate on: nothing, this fraction of the rows, or another file.
  std::variant<std::monostate, double, std::filesystem::path> valid;
  CsvTask task = CsvTask::automatic;
  std::vector<std::string> ignore;       ///< Columns to leave out.
  std::vector<std::string> categorical;  ///< Columns whose values are names, exactly as they are written.
  std::vector<std::string> numeric;      ///< Columns of numbers, even if they begin with zeros or count the rows.
  std::vector<std::string> missing;      ///< What stands for no value, as an empty cell does.
  std::optional<char> decimal;           ///< '.' or ','; by default each file's numbers tell.

  std::string text;                 ///< If given, this column is the only input, and is cut into tokens.
  std::int64_t context = 0;         ///< The tokens in a sample of text; 0 for as many as the texts need.
  std::int64_t vocabulary = 30000;  ///< The most tokens to learn from the text.

  std::optional<DateOrder> date_order;  ///< By default each file's dates tell.
  std::string encoding;                 ///< Of files that are not Unicode; by default their bytes tell.

  /// Whether a column of over 1,000 categories is given by number, for a model that takes `Signature::embedded` as
  /// `models::Mlp` does. Otherwise its 16,384 commonest are one-hot.
  bool embed = false;

  /// For several labels at once: two or more columns of yes and no in place of `label`; or what stands between the
  /// names in that column's cells.
  std::vector<std::string> labels;
  std::string label_separator;

  std::string weight;  ///< A column that says how much each row counts. It is no input.
  std::string group;   ///< A column whose rows of one value are held out together. It is no input.
  std::string time;    ///< A column of dates or numbers, by which the latest rows are held out.
};

/// The rows of a table, as programs and spreadsheets save it: text with separators, perhaps gzipped, or an .xlsx
/// workbook. What is ambiguous is an InputError. The splits' `preparation` holds what was learnt from the training
/// rows.
///
/// An input is f32[features], with numbers standardised and categories one-hot, or for a text column i32[context]
/// tokens, padded at the end with 0. A target is an i32 class, or an f32 scalar in the column's own units. The
/// preparation's `Signature` describes those with several labels or a weight.
Splits csv(const CsvOptions& options);

}  // namespace troupe::data
