#include "troupe/data/detail/csv/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "troupe/core/error.hpp"
#include "troupe/data/detail/csv/values.hpp"

namespace troupe::detail::csv {
namespace {

using data::CsvTask;

constexpr std::size_t most_classes = 65536;
constexpr std::size_t most_categories = 1000;
constexpr std::size_t few_categories = 32;  // Beyond these, one that occurs once is taken for an id.
constexpr std::size_t few_classes = 20;

void measure(Column& column, std::span<const double> values, std::span<const std::size_t> rows) {
  double count = 0;
  double squares = 0;
  for (const std::size_t row : rows) {  // Welford's method, which is exact for a constant.
    const double value = values[row];
    column.flags_missing = column.flags_missing || std::isnan(value);
    if (std::isnan(value)) continue;
    const double step = value - column.mean;
    column.mean += step / ++count;
    squares += step * (value - column.mean);
  }
  column.deviation = count > 0 ? std::sqrt(squares / count) : 0;
}

/// Whether whole numbers are classes, if that is beyond doubt: two values, or a few that count up and recur, are; many
/// with gaps, or none that recurs, are not.
std::optional<bool> are_classes(std::span<const double> values) {
  std::set<double> distinct;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    distinct.insert(value);
    if (value != std::floor(value) || distinct.size() > most_classes) return false;
  }
  if (distinct.size() <= 2) return true;
  const double first = *distinct.begin();
  const bool count_up = std::abs(first) <= 1 && *distinct.rbegin() - first + 1 == static_cast<double>(distinct.size());
  if (distinct.size() == values.size() || (distinct.size() > few_classes && !count_up)) return false;
  if (count_up && distinct.size() <= few_classes && values.size() >= 2 * distinct.size()) return true;
  return {};
}

class Learner {
 public:
  Learner(const Table& table, std::span<const std::size_t> training, const data::CsvOptions& options)
      : table_(table),
        training_(training),
        options_(options),
        label_(table.column(options.label)),
        roles_(table.columns()) {
    conventions_.decimal = options.decimal;
    for (const std::string& word : options.missing) conventions_.missing.push_back(folded(word));
    assign(options.ignore, Role::ignored);
    assign(options.categorical, Role::categorical);
    assign(options.numeric, Role::numeric);
    if (roles_[label_] == Role::ignored)
      table.refuse_header(fmt::format("{} is the label, and is in data.ignore", shown(options.label)));
  }

  Schema learn() const {
    Schema schema{.conventions = conventions_};
    const Numbers numbers(table_, conventions_, Source::job);
    schema.label = learn_label(label_kind(), numbers);
    if (options_.text.empty()) {
      schema.inputs = learn_inputs(input_kinds(), numbers);
      schema.unused = unused_beside(schema.names(true));
    } else {
      schema.text = learn_text();
    }
    return schema;
  }

 private:
  enum class Role { unsaid, ignored, categorical, numeric };

  void assign(const std::vector<std::string>& names, Role role) {
    for (const std::string& name : names) {
      for (const std::size_t column : table_.columns_named(name)) {
        if (roles_[column] != Role::unsaid && roles_[column] != role) {
          table_.refuse_header(
              fmt::format("{} is in more than one of data.ignore, data.categorical and data.numeric", shown(name)));
        }
        roles_[column] = role;
      }
    }
  }

  std::optional<Kind> said_or_seen_kind(std::size_t column) const {
    if (roles_[column] == Role::unsaid) return kind_of(table_, column, conventions_);
    return roles_[column] == Role::numeric ? Kind::number : Kind::category;
  }

  Kind label_kind() const {
    return options_.task == CsvTask::regression || said_or_seen_kind(label_) == Kind::number ? Kind::number
                                                                                             : Kind::category;
  }

  std::map<std::size_t, Kind> input_kinds() const {
    std::map<std::size_t, Kind> kinds;
    for (std::size_t column = 0; column < table_.columns(); ++column) {
      // A first column without a name is where pandas and R put row numbers.
      if (column == label_ || roles_[column] == Role::ignored || (column == 0 && table_.name(0).empty())) continue;
      const auto kind = said_or_seen_kind(column);
      if (!kind) continue;
      if (table_.name(column).empty())
        table_.refuse_header(fmt::format("column {} has values but no name; give it one", column + 1));
      if (*kind == Kind::number && roles_[column] == Role::unsaid) refuse_codes(column);
      kinds[table_.column(table_.name(column))] = *kind;
    }
    return kinds;
  }

  std::vector<std::string> unused_beside(const std::vector<std::string>& names) const {
    const std::set<std::string_view> used(names.begin(), names.end());
    std::vector<std::string> unused;
    for (std::size_t column = 0; column < table_.columns(); ++column) {
      const std::string_view name = table_.name(column);
      if (!name.empty() && roles_[column] != Role::ignored && !used.contains(name)) unused.emplace_back(name);
    }
    return unused;
  }

  void refuse_codes(std::size_t column) const {
    for (std::size_t row = 0; row < table_.rows(); ++row) {
      const std::string_view cell = table_.cell(row, column);
      if (cell.size() > 1 && cell[0] == '0' && cell.find_first_not_of("0123456789") == std::string_view::npos &&
          !conventions_.is_missing(cell)) {
        table_.refuse(
            row, column,
            "which may be a code or a number; list the column in data.categorical, data.numeric or data.ignore");
      }
    }
  }

  Column learn_label(Kind kind, const Numbers& numbers) const {
    Column label{.name = std::string(table_.name(label_)), .kind = kind};
    if (kind == Kind::number) {
      const std::vector<double> values = numbers.read(label_, kind);
      const bool is_said = options_.task != CsvTask::automatic || roles_[label_] == Role::numeric;
      const std::optional<bool> classes =
          is_said ? std::optional(options_.task == CsvTask::classification) : are_classes(values);
      if (!classes) {
        table_.refuse_header(fmt::format(
            R"(column {} holds whole numbers, which may be classes or amounts; set data.task to "classification" or "regression")",
            shown(label.name)));
      }
      if (!*classes) {
        measure(label, values, training_);
        if (label.deviation == 0) label.deviation = 1;
        if (std::abs(label.mean) > 1e5 * label.deviation) {
          table_.refuse_header(
              fmt::format("column {} varies by only {:.3g} around {:.0f}, which 32-bit floats cannot "
                          "follow; subtract that from it",
                          shown(label.name), label.deviation, label.mean));
        }
        return label;
      }
      const auto gap = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
      if (gap != values.end()) table_.refuse(gap - values.begin(), label_, no_label);
    }
    return {.name = label.name, .kind = Kind::category, .categories = learn_classes(kind == Kind::number)};
  }

  Names learn_classes(bool are_numbers) const {
    std::unordered_map<std::string, std::size_t> first_rows;
    std::vector<std::string> names;
    for (std::size_t row = 0; row < table_.rows(); ++row) {
      const std::string_view cell = table_.cell(row, label_);
      if (conventions_.is_missing(cell)) table_.refuse(row, label_, no_label);
      const auto [entry, is_new] = first_rows.emplace(key_of(cell, label_), row);
      if (is_new) names.push_back(composed(cell));
      if (const std::string_view first = table_.cell(entry->second, label_);
          !are_numbers && first != cell && composed(first) != composed(cell)) {
        table_.refuse(
            row, label_,
            fmt::format(
                "but {} in line {}; spell them alike, or list the column in data.categorical if they are two classes",
                shown(first), table_.line(entry->second)));
      }
      if (names.size() > most_classes)
        table_.refuse(row, label_, fmt::format("which is one class more than the limit of {}", most_classes));
    }
    if (names.size() < 2) table_.refuse(0, label_, "as it does in every row, so there is nothing to learn");
    return Names::sorted(std::move(names));
  }

  std::string key_of(std::string_view cell, std::size_t column) const {
    return roles_[column] == Role::categorical ? composed(cell) : loose_key(cell);
  }

  /// In the order of their names, so that the order in the file does not matter.
  std::vector<Column> learn_inputs(const std::map<std::size_t, Kind>& kinds, const Numbers& numbers) const {
    std::map<std::pair<std::string, std::string>, Column> useful;
    std::int64_t width = 0;
    for (const auto [column, kind] : kinds) {
      Column input{.name = std::string(table_.name(column)), .kind = kind};
      if (kind == Kind::category) {
        input.categories = learn_categories(column);
      } else {
        measure(input, numbers.read(column, kind), training_);
      }
      if (input.width() == 0 || (input.deviation == 0 && !input.flags_missing)) continue;
      if (input.deviation == 0) input.deviation = 1;
      width += input.width();
      if (width > most_inputs) {
        table_.refuse_header(
            fmt::format("the columns up to {} make more than the limit of {} inputs; list some in data.ignore",
                        shown(input.name), most_inputs));
      }
      useful[{folded(input.name), input.name}] = input;
    }
    if (useful.empty()) {
      table_.refuse_header(
          R"(no column but the label has numbers that vary or values that recur; for a column of text, set model.kind to "text-classifier" and name it in data.text)");
    }
    std::vector<Column> inputs;
    inputs.reserve(useful.size());
    for (auto& [name, input] : useful) inputs.push_back(std::move(input));
    return inputs;
  }

  Names learn_categories(std::size_t column) const {
    struct Use {
      std::int64_t count = 0;
      std::string_view spelling;
    };
    std::unordered_map<std::string, Use> uses;
    for (const std::size_t row : training_) {
      const std::string_view cell = conventions_.is_missing(table_.cell(row, column)) ? "" : table_.cell(row, column);
      ++uses.try_emplace(key_of(cell, column), Use{.spelling = cell}).first->second.count;
    }
    std::set<std::tuple<std::int64_t, std::string_view, std::string_view>> commonest;
    for (const auto& [key, use] : uses) {
      if (use.count > 1 || uses.size() <= few_categories) commonest.emplace(-use.count, key, use.spelling);
      if (commonest.size() > most_categories) commonest.erase(std::prev(commonest.end()));
    }
    std::vector<std::string> names;
    names.reserve(commonest.size());
    for (const auto& [rank, key, spelling] : commonest) names.push_back(composed(spelling));
    return uses.size() < 2 ? Names() : Names::sorted(std::move(names));
  }

  TextColumn learn_text() const {
    const std::size_t column = table_.column(options_.text);
    if (column == label_) table_.refuse_header(fmt::format("{} is both the text and the label", shown(options_.text)));
    std::vector<std::string_view> texts;
    texts.reserve(training_.size());
    for (const std::size_t row : training_) texts.push_back(table_.cell(row, column));
    if (std::ranges::all_of(texts, &std::string_view::empty)) {
      table_.refuse_header(fmt::format("column {} holds no text; name another in data.text", shown(options_.text)));
    }
    return {.name = std::string(table_.name(column)),
            .context = options_.context,
            .words = Words::learn(texts, options_.vocabulary)};
  }

  const Table& table_;
  std::span<const std::size_t> training_;
  const data::CsvOptions& options_;
  std::size_t label_;
  std::vector<Role> roles_;
  Conventions conventions_;
};

}  // namespace

std::int64_t Schema::width() const {
  std::int64_t width = text ? text->context : 0;
  for (const Column& input : inputs) width += input.width();
  return width;
}

std::vector<std::string> Schema::names(bool with_label) const {
  std::vector<std::string> names;
  if (text) names.push_back(text->name);
  for (const Column& input : inputs) names.push_back(input.name);
  if (with_label) names.push_back(label.name);
  return names;
}

Schema learn_schema(const Table& table, std::span<const std::size_t> training, const data::CsvOptions& options) {
  return Learner(table, training, options).learn();
}

}  // namespace troupe::detail::csv
