#include "troupe/data/detail/tables/samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/spelling.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/in_place.hpp"
#include "troupe/data/detail/tables/survey.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// An element of an input, be it f32 or i32. Those that have no entry are zeros, so a row takes memory for its cells or
/// words, however many categories or however long a context there is.
struct Entry {
  std::uint32_t place = 0;
  std::uint32_t bits = 0;
};

struct Inputs {
  std::vector<Entry> entries;
  std::vector<std::size_t> starts{0};  ///< Of each row, and of the end.
};

std::uint32_t bits_of(double value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); }

class Rows final : public InPlaceDataset {
 public:
  Rows(const data::Signature& signature, Inputs inputs, std::vector<std::uint32_t> targets,
       std::vector<std::string> notes, int format)
      : InPlaceDataset(std::ssize(targets), signature.input, {signature.classes.empty() ? DType::f32 : DType::i32, {}}),
        inputs_(std::move(inputs)),
        targets_(std::move(targets)),
        notes_(std::move(notes)),
        format_(format) {}

  std::vector<std::string> notes() const override { return notes_; }

  std::uint64_t fingerprint() const override {
    const auto entries = std::as_bytes(std::span(inputs_.entries));
    const auto targets = std::as_bytes(std::span(targets_));
    if (format_ == 1) return digest(digest(0, entries), targets);
    const data::Sample first = sample(0);
    const std::uint64_t types = derive(derive(0, to_string(first.input.type())), to_string(first.target.type()));
    return content_digest(targets,
                          content_digest(entries, content_digest(std::as_bytes(std::span(inputs_.starts)), types)));
  }

 private:
  void write(std::int64_t index, std::span<std::byte> input, std::span<std::byte> target) const override {
    std::ranges::fill(input, std::byte{0});
    for (std::size_t i = inputs_.starts[index]; i < inputs_.starts[index + 1]; ++i) {
      const auto [place, bits] = inputs_.entries[i];
      std::memcpy(input.data() + (place * sizeof bits), &bits, sizeof bits);
    }
    std::memcpy(target.data(), &targets_[index], target.size());
  }

  Inputs inputs_;
  std::vector<std::uint32_t> targets_;
  std::vector<std::string> notes_;
  int format_;
};

Inputs read_tokens(const Table& table, const TextColumn& text, std::vector<std::string>& notes) {
  const std::size_t column = table.column(text.name);
  Inputs inputs;
  std::size_t cut = 0;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::vector<std::int32_t> tokens = text.words.tokens(table.cell(row, column), text.context + 1);
    cut += std::ssize(tokens) > text.context ? 1 : 0;
    for (std::uint32_t place = 0; place < std::min<std::size_t>(tokens.size(), text.context); ++place) {
      inputs.entries.push_back({place, static_cast<std::uint32_t>(tokens[place])});
    }
    inputs.starts.push_back(inputs.entries.size());
  }
  if (cut > 0) {
    notes.push_back(fmt::format("{} of {} texts are longer than model.context, and are cut to {} tokens", cut,
                                table.rows(), text.context));
  }
  return inputs;
}

Entry number_entry(const Column& input, double value) {
  constexpr double farthest = 1e6;
  if (std::isnan(value)) return input.flags_missing ? Entry{1, bits_of(1)} : Entry{};
  return {0, bits_of(std::clamp((value - input.mean) / input.deviation, -farthest, farthest))};
}

std::size_t entries_of(const Column& input) { return input.is_embedded ? input.width() : 1; }

/// Writes entries whose places count from the column's first. An embedded category counts from 1, and 0 is none.
void write_category(const Column& input, std::optional<std::int32_t> category, std::span<Entry> entries) {
  if (!input.is_embedded) {
    entries[0] = category ? Entry{static_cast<std::uint32_t>(*category), bits_of(1)} : Entry{};
    return;
  }
  const std::int32_t number = category.value_or(-1) + 1;
  for (std::uint32_t digit = 0; digit < entries.size(); ++digit)
    entries[digit] = {digit, bits_of((number >> (8 * digit)) % 256)};
}

Inputs read_features(const Numbers& numbers, const Schema& schema, std::vector<std::string>& notes) {
  const Table& table = numbers.table();
  std::size_t stride = 0;
  for (const Column& input : schema.inputs) stride += entries_of(input);
  Inputs inputs{.entries = std::vector<Entry>(table.rows() * stride)};
  inputs.starts.reserve(table.rows() + 1);
  for (std::size_t row = 1; row <= table.rows(); ++row) inputs.starts.push_back(row * stride);
  std::uint32_t first_place = 0;
  std::size_t first_entry = 0;
  std::vector<std::string> missing;
  std::vector<std::string> unknown;
  for (const Column& input : schema.inputs) {
    const std::size_t column = table.column(input.name);
    const Values* const values =
        input.kind == Kind::category ? nullptr : &numbers.read(column, input.kind, input.notation);
    std::size_t lacking = 0;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const auto entries = std::span(inputs.entries).subspan((row * stride) + first_entry, entries_of(input));
      if (values != nullptr) {
        entries[0] = number_entry(input, values->numbers[row]);
        lacking += std::isnan(values->numbers[row]) ? 1 : 0;
      } else {
        const std::string_view cell = table.cell(row, column);
        const auto category = input.categories.find(schema.conventions.is_missing(cell) ? "" : cell);
        write_category(input, category, entries);
        lacking += category ? 0 : 1;
      }
      for (Entry& entry : entries) entry.place += first_place;
    }
    if (lacking > 0)
      (values != nullptr ? missing : unknown).push_back(fmt::format("{} in {}", lacking, shown(input.name)));
    first_place += input.width();
    first_entry += entries_of(input);
  }
  if (!missing.empty()) notes.push_back("missing values: " + listed(missing));
  if (!unknown.empty()) notes.push_back("rare or new categories, which count as none: " + listed(unknown));
  return inputs;
}

std::vector<std::uint32_t> read_targets(const Numbers& numbers, const Schema& schema,
                                        std::string_view source_of_classes) {
  constexpr std::size_t most_suggestions = 20;
  const Table& table = numbers.table();
  const Column& label = schema.label;
  const std::size_t column = table.column(label.name);
  const Values* const values =
      label.kind == Kind::category ? nullptr : &numbers.read(column, label.kind, label.notation);
  std::vector<std::uint32_t> targets(table.rows());
  std::map<std::string_view, std::string> suggestions;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (values != nullptr ? std::isnan(values->numbers[row]) : schema.conventions.is_missing(cell)) {
      table.report(row, column, no_label);
    } else if (values != nullptr) {
      targets[row] = bits_of(values->numbers[row]);
    } else if (const auto number = label.categories.find(cell)) {
      targets[row] = *number;
    } else {
      if (suggestions.size() < most_suggestions && !suggestions.contains(cell)) {
        const auto nearest = nearest_name(cell.substr(0, 200), label.categories.all());
        suggestions[cell] = nearest ? "; did you mean " + shown(*nearest) + '?' : "";
      }
      table.report(row, column,
                   fmt::format("which is not a class of {}{}", source_of_classes,
                               suggestions.contains(cell) ? suggestions.at(cell) : ""));
    }
  }
  return targets;
}

std::shared_ptr<const data::Dataset> make_rows(const Numbers& numbers, const Schema& schema,
                                               std::vector<std::uint32_t> targets) {
  const Table& table = numbers.table();
  std::vector<std::string> notes = table.notes();
  Inputs inputs = schema.text ? read_tokens(table, *schema.text, notes) : read_features(numbers, schema, notes);
  table.refuse_faults();
  return std::make_shared<Rows>(signature_of(schema), std::move(inputs), std::move(targets), std::move(notes),
                                schema.conventions.format);
}

}  // namespace

data::Signature signature_of(const Schema& schema) {
  data::Signature signature{.input = {schema.text ? DType::i32 : DType::f32, {schema.width()}},
                            .vocabulary = schema.text ? schema.text->words.vocabulary() : 0,
                            .classes = schema.label.categories.all(),
                            .target_mean = schema.label.mean,
                            .target_deviation = schema.label.deviation};
  for (const Column& input : schema.inputs) {
    if (input.is_embedded) signature.embedded.push_back(std::ssize(input.categories.all()) + 1);
  }
  return signature;
}

std::shared_ptr<const data::Dataset> labelled_samples(const Numbers& numbers, const Schema& schema,
                                                      std::string_view source_of_classes) {
  return make_rows(numbers, schema, read_targets(numbers, schema, source_of_classes));
}

std::shared_ptr<const data::Dataset> unlabelled_samples(const Numbers& numbers, const Schema& schema) {
  return make_rows(numbers, schema, std::vector<std::uint32_t>(numbers.table().rows()));
}

}  // namespace troupe::detail::csv
