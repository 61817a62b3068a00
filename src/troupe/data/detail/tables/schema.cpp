#include "troupe/data/detail/tables/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/tables/scanning.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::size_t narrow_one_hot = 1000;
constexpr std::size_t widest_one_hot = 16384;
constexpr std::size_t most_embedded = (1 << 24) - 1;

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

/// Those that occur more than once, in order.
std::vector<std::uint64_t> recurring_among(std::vector<std::uint64_t> keys) {
  std::ranges::sort(keys);
  std::vector<std::uint64_t> recurring;
  for (std::size_t i = 1; i < keys.size(); ++i) {
    if (keys[i] == keys[i - 1] && (recurring.empty() || recurring.back() != keys[i])) recurring.push_back(keys[i]);
  }
  return recurring;
}

Names learn_categories(const Table& table, const Column& input, std::span<const std::size_t> training,
                       const Conventions& conventions, std::size_t most) {
  struct Use {
    std::int64_t count = 0;
    std::size_t first_row = 0;
  };
  const std::vector<std::uint64_t> keys = input.key_digests(table, conventions);
  const std::vector<std::uint64_t> recurring = recurring_among(keys);
  std::unordered_map<std::uint64_t, Use> uses;
  std::vector<bool> is_held(table.rows(), true);
  for (const std::size_t row : training) {
    is_held[row] = false;
    // A column of ids would fill the map with what is dropped below.
    if (uses.size() > few_categories && !std::ranges::binary_search(recurring, keys[row])) continue;
    ++uses.try_emplace(keys[row], Use{.first_row = row}).first->second.count;
  }
  // A category of two rows is no id, though one of them is held out.
  for (std::size_t row = 0; conventions.format > 1 && row < table.rows(); ++row) {
    const auto use = is_held[row] ? uses.find(keys[row]) : uses.end();
    if (use != uses.end()) ++use->second.count;
  }
  const std::size_t column = table.column(input.name);
  std::set<std::tuple<std::int64_t, std::string, std::string_view>> commonest;
  for (const auto& [key, use] : uses) {
    if (use.count == 1 && uses.size() > few_categories) continue;
    const std::string_view cell = table.cell(use.first_row, column);
    const std::string_view spelling = conventions.is_missing(cell) ? "" : cell;
    commonest.emplace(-use.count, input.key_of(spelling, conventions), spelling);
    if (commonest.size() > most) commonest.erase(std::prev(commonest.end()));
  }
  std::vector<std::string> names;
  names.reserve(commonest.size());
  for (const auto& [rank, key, spelling] : commonest) names.push_back(composed(spelling));
  return uses.size() < 2 ? Names() : Names::sorted(std::move(names));
}

/// Room for the longest text. But every text is padded to it, so a few that are far longer than the others are
/// cut.
std::int64_t context_for(const Table& table, std::size_t column, const Words& words) {
  constexpr std::size_t least = 64;
  constexpr std::size_t cheap = 256;
  constexpr std::size_t most = 2048;
  std::vector<std::size_t> lengths;
  lengths.reserve(table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    // A token has at least one letter, so a short text need not be cut up to know that it fits.
    const std::string_view text = table.cell(row, column);
    const bool fits = text.size() <= least && std::ranges::all_of(text, is_ascii);
    lengths.push_back(fits ? least : words.tokens(text, most).size());
  }
  std::ranges::sort(lengths);
  const std::size_t nearly_all = lengths[lengths.size() * 99 / 100];
  const std::size_t context = std::min(lengths.back(), std::max(cheap, 2 * nearly_all));
  return static_cast<std::int64_t>(std::max(least, (context + 15) / 16 * 16));
}

void learn_text(TextColumn& text, const Table& table, std::span<const std::size_t> training,
                const data::CsvOptions& options) {
  const std::size_t column = table.column(text.name);
  std::vector<std::string_view> texts;
  texts.reserve(training.size());
  for (const std::size_t row : training) texts.push_back(table.cell(row, column));
  text.words = Words::learn(texts, options.vocabulary);
  text.context = options.context > 0 ? options.context : context_for(table, column, text.words);
}

[[noreturn]] void refuse_without_inputs(const Table& table, const Schema& schema) {
  const auto counters = schema.left_out.find(std::string(only_count_rows));
  if (counters != schema.left_out.end()) {
    table.refuse_header(
        fmt::format("column {} only counts the rows, and no other has numbers that vary or values that "
                    "recur; if it is a measure, list it in data.numeric",
                    shown(counters->second[0])));
  }
  table.refuse_header(
      R"(no column but the label has numbers that vary or values that recur; for a column of text, set model.kind to "text-classifier" and name it in data.text)");
}

}  // namespace

std::int64_t Column::width() const {
  if (kind != Kind::category) return flags_missing ? 2 : 1;
  return is_embedded ? data::Signature::embedded_digits : std::ssize(categories.all());
}

std::string Column::key_of(std::string_view cell, const Conventions& conventions) const {
  return is_exact ? composed(cell) : conventions.format == 1 ? loose_key(cell) : name_key(cell);
}

std::vector<std::uint64_t> Column::key_digests(const Table& table, const Conventions& conventions) const {
  const std::size_t column = table.column(name);
  std::vector<std::uint64_t> digests(table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::string key = conventions.is_missing(cell) ? "" : key_of(cell, conventions);
    digests[row] = content_digest(std::as_bytes(std::span(key)));
  }
  return digests;
}

std::int64_t Schema::width() const {
  std::int64_t width = text ? text->context : 0;
  for (const Column& input : inputs) width += input.width();
  return width;
}

std::vector<std::string> Schema::names(bool with_label) const {
  std::vector<std::string> names = text ? text->columns() : std::vector<std::string>();
  for (const Column& input : inputs) names.push_back(input.name);
  if (with_label) std::ranges::copy(label.columns(), std::back_inserter(names));
  return names;
}

void learn_label(Schema& schema, const Numbers& numbers, std::span<const std::size_t> training) {
  Column& label = schema.label;
  if (label.kind == Kind::category) return;
  const Table& table = numbers.table();
  measure(label, numbers.read(table.column(label.name), label.kind).numbers, training);
  if (label.deviation == 0) label.deviation = 1;
  if (std::abs(label.mean) > 1e5 * label.deviation) {
    table.refuse_header(
        fmt::format("column {} varies by only {:.3g} around {:.0f}, which 32-bit floats cannot "
                    "follow; subtract that from it",
                    shown(label.name), label.deviation, label.mean));
  }
}

void learn_weight(WeightColumn& weight, const Numbers& numbers, std::span<const std::size_t> training) {
  const Table& table = numbers.table();
  Column measured;
  measure(measured, numbers.read(table.column(weight.name), Kind::number).numbers, training);
  if (measured.mean < std::numeric_limits<double>::min()) {
    table.refuse_header(fmt::format("column {} gives every training row the weight 0", shown(weight.name)));
  }
  weight.mean = measured.mean;
}

void learn_inputs(Schema& schema, const Numbers& numbers, std::span<const std::size_t> training,
                  const data::CsvOptions& options) {
  const Table& table = numbers.table();
  if (schema.text) return learn_text(*schema.text, table, training, options);
  const std::size_t most = schema.conventions.format == 1 ? narrow_one_hot
                           : options.embed                ? most_embedded
                                                          : widest_one_hot;
  std::vector<Column> useful;
  std::int64_t width = 0;
  for (Column& input : schema.inputs) {
    if (input.kind == Kind::category) {
      input.categories = learn_categories(table, input, training, schema.conventions, most);
      input.is_embedded = options.embed && input.categories.all().size() > narrow_one_hot;
    } else {
      measure(input, numbers.read(table.column(input.name), input.kind).numbers, training);
    }
    if (input.width() == 0 || (input.deviation == 0 && !input.flags_missing)) {
      schema.left_out["are constant or never recur"].push_back(input.name);
      continue;
    }
    if (input.deviation == 0) input.deviation = 1;
    width += input.width();
    if (width > most_inputs) {
      table.refuse_header(
          fmt::format("the columns up to {} make more than the limit of {} inputs; list some in data.ignore",
                      shown(input.name), most_inputs));
    }
    useful.push_back(std::move(input));
  }
  if (useful.empty()) refuse_without_inputs(table, schema);
  std::ranges::stable_partition(useful, [](const Column& input) { return !input.is_embedded; });
  schema.inputs = std::move(useful);
}

}  // namespace troupe::detail::csv
