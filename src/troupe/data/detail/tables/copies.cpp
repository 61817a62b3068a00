#include "troupe/data/detail/tables/copies.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

using Digests = std::vector<std::uint64_t>;

std::uint64_t digest_of_text(std::string_view text) { return content_digest(std::as_bytes(std::span(text))); }

Digests digests_in(const Numbers& numbers, const Column& input, const Conventions& conventions) {
  const Table& table = numbers.table();
  if (input.kind == Kind::category) return input.key_digests(table, conventions);
  Digests digests;
  digests.reserve(table.rows());
  for (const double value : numbers.read(table.column(input.name), input.kind, input.notation).numbers) {
    digests.push_back(std::bit_cast<std::uint64_t>(value));
  }
  return digests;
}

void mix_into(Digests& rows, const Digests& cells) {
  for (std::size_t row = 0; row < rows.size(); ++row) {
    rows[row] = content_digest(std::as_bytes(std::span(&cells[row], 1)), rows[row]);
  }
}

std::size_t count_distinct(Digests digests) {
  std::ranges::sort(digests);
  return std::ranges::unique(digests).begin() - digests.begin();
}

/// How many equally common values would vary as much as these do.
double perplexity_of(const Digests& cells) {
  std::unordered_map<std::uint64_t, double> shares;
  for (const std::uint64_t cell : cells) shares[cell] += 1 / static_cast<double>(cells.size());
  double entropy = 0;
  for (const auto& [cell, share] : shares) entropy -= share * std::log(share);
  return std::round(std::exp(entropy));
}

/// Whether so many different numbers fill a short scale of whole numbers, and recur, as ages do.
bool fill_short_scale(std::span<const double> numbers, std::size_t values) {
  constexpr std::size_t longest_scale = 128;
  if (values > longest_scale || numbers.size() < 4 * values) return false;
  double least = INFINITY;
  double greatest = -INFINITY;
  for (const double number : numbers) {
    if (std::isnan(number)) continue;
    if (number != std::floor(number)) return false;
    least = std::min(least, number);
    greatest = std::max(greatest, number);
  }
  return greatest - least < 2 * static_cast<double>(values);
}

/// Some columns of a table, and what each row holds in them.
struct Projection {
  std::vector<const Column*> columns;
  Digests rows;
  double possible = 1;     ///< How many rows their values are likely to make.
  std::size_t widest = 0;  ///< The most values that one of them has.

  void add(const Column& column, const Digests& cells, std::size_t values) {
    columns.push_back(&column);
    mix_into(rows, cells);
    possible *= values > few_categories ? perplexity_of(cells) : static_cast<double>(values);
    widest = std::max(widest, values);
  }

  /// Whether the columns allow so few rows that these recur by chance, as they will in new data.
  bool recurs_by_nature() const {
    if (columns.empty() || (columns.size() == 1 && columns[0]->kind == Kind::category)) return true;
    const std::size_t distinct = count_distinct(rows);
    if (distinct < few_categories && rows.size() >= 16 * distinct) return true;
    const bool is_crowded =
        possible <= 2 * static_cast<double>(distinct) || 16 * possible <= static_cast<double>(rows.size());
    return is_crowded && (widest > few_categories ? 3U : 4U) * widest <= 2 * distinct;
  }
};

/// Whether rows recur in these columns, and then nearly always with the same label. A label that changes over time, as
/// a shop's sales do, does not.
bool recur_with_label(const Projection& inputs, const Table& table, const Label& label) {
  Digests labels = inputs.rows;
  Digests cells(table.rows());
  for (const std::string& name : label.columns()) {
    const std::size_t column = table.column(name);
    for (std::size_t row = 0; row < cells.size(); ++row) cells[row] = digest_of_text(table.cell(row, column));
    mix_into(labels, cells);
  }
  const std::size_t distinct = count_distinct(inputs.rows);
  return 20 * (count_distinct(std::move(labels)) - distinct) < table.rows() - distinct && !inputs.recurs_by_nature();
}

}  // namespace

Copies::Copies(const Numbers& numbers, const Schema& schema) : numbers_(numbers), schema_(schema) {
  const std::size_t rows = numbers.table().rows();
  if (schema.text) {
    contents_ = contents_of(numbers);
    return;
  }
  Projection kept{.rows = Digests(rows)};
  std::vector<std::pair<const Column*, std::size_t>> timestamps;  // With how many values each has.
  for (const Column& input : schema.inputs) {
    const Digests cells = digests_in(numbers, input, schema.conventions);
    const std::size_t values = count_distinct(cells);
    const bool is_id = input.kind != Kind::number && values > few_categories && 10 * values > 9 * rows;
    if (is_id && input.kind == Kind::date) timestamps.emplace_back(&input, values);
    if (values > 1 && !is_id) kept.add(input, cells, values);
  }
  if (!timestamps.empty() && !recur_with_label(kept, numbers.table(), schema.label)) {
    for (const auto& [input, values] : timestamps) {
      kept.add(*input, digests_in(numbers, *input, schema.conventions), values);
    }
  }
  const Column* const only = kept.columns.size() == 1 ? kept.columns[0] : nullptr;
  are_natural_ =
      kept.recurs_by_nature() ||
      (only != nullptr && only->kind == Kind::number &&
       fill_short_scale(numbers.read(numbers.table().column(only->name), Kind::number).numbers, kept.widest));
  columns_ = std::move(kept.columns);
  contents_ = std::move(kept.rows);
}

std::vector<std::string> Copies::names() const {
  std::vector<std::string> names = schema_.label.columns();
  if (schema_.text) std::ranges::copy(schema_.text->columns(), std::back_inserter(names));
  for (const Column* const column : columns_) names.push_back(column->name);
  return names;
}

std::vector<std::uint64_t> Copies::contents_of(const Numbers& numbers) const {
  const Table& table = numbers.table();
  Digests contents(table.rows());
  for (const Column* const column : columns_) mix_into(contents, digests_in(numbers, *column, schema_.conventions));
  if (!schema_.text) return contents;
  for (const std::string& name : schema_.text->columns()) {
    const std::size_t column = table.column(name);
    for (std::size_t row = 0; row < table.rows(); ++row) {
      std::string letters = folded(table.cell(row, column));
      std::erase(letters, ' ');
      contents[row] = content_digest(std::as_bytes(std::span(letters)), contents[row]);
    }
  }
  return contents;
}

Split Copies::hold_out(std::span<const std::int64_t> classes, double fraction) const {
  std::vector<data::Identity> rows(classes.size());
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = {are_natural_ ? row : contents_[row], classes[row]};
  return split_by_class(rows, fraction);
}

Split Copies::split_at(const std::vector<bool>& is_held, std::string note) const {
  std::vector<std::int64_t> rest;
  std::vector<std::int64_t> valid;
  for (std::int64_t row = 0; row < std::ssize(is_held); ++row) (is_held[row] ? valid : rest).push_back(row);
  const auto content_of = [&](std::uint64_t row) { return are_natural_ ? row : contents_[row]; };
  std::vector<data::Identity> held(valid.size());
  for (std::size_t i = 0; i < held.size(); ++i) held[i].content = content_of(valid[i]);
  Split split = split_without_copies(std::ssize(rest), [&](std::int64_t i) { return content_of(rest[i]); }, held);
  std::vector<std::int64_t> train(split.train.size());
  for (std::int64_t i = 0; i < std::ssize(train); ++i) train[i] = rest[split.train[i]];
  split.notes.insert(split.notes.begin(), std::move(note));
  return {Selection(std::move(train)), Selection(std::move(valid)), std::move(split.notes)};
}

Split Copies::leave_out(const Numbers& valid) const {
  const Digests held = contents_of(valid);
  valid.table().refuse_faults();
  if (held == contents_ && (schema_.text || !columns_.empty())) {
    valid.table().refuse_header(
        "data.valid has the same rows as data.path, and what is evaluated on is never trained on; give it another file "
        "or a fraction. `troupe eval --data` scores a model on its own training data");
  }
  std::vector<data::Identity> others(held.size());
  for (std::size_t row = 0; row < others.size(); ++row) others[row].content = are_natural_ ? ~row : held[row];
  const auto content_of = [&](std::uint64_t row) { return are_natural_ ? row : contents_[row]; };
  return split_without_copies(std::ssize(contents_), content_of, others);
}

}  // namespace troupe::detail::csv
