#include "troupe/data/detail/tables/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/tables/values.hpp"

namespace troupe::detail::csv {
namespace {

/// An element of an input, be it f32 or i32.
struct Entry {
  std::uint32_t place = 0;
  std::uint32_t bits = 0;
};

/// Elements that have no entry are zeros.
struct SparseInputs final : Inputs {
  std::vector<Entry> entries;
  std::vector<std::size_t> starts{0};  ///< Of each row, and of the end.
  int format = latest_format;

  void write(std::size_t row, std::span<std::byte> input) const override {
    std::ranges::fill(input, std::byte{0});
    for (std::size_t i = starts[row]; i < starts[row + 1]; ++i) {
      const auto [place, bits] = entries[i];
      std::memcpy(input.data() + (place * sizeof bits), &bits, sizeof bits);
    }
  }

  std::uint64_t fingerprint(std::uint64_t seed) const override {
    const auto bytes = std::as_bytes(std::span(entries));
    if (format == 1) return digest(seed, bytes);
    return content_digest(bytes, content_digest(std::as_bytes(std::span(starts)), seed));
  }
};

std::uint32_t bits_of(double value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); }

void read_tokens(const Table& table, const TextColumn& text, SparseInputs& inputs) {
  const std::size_t column = table.column(text.name);
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::vector<std::int32_t> tokens = text.words.tokens(table.cell(row, column), text.context + 1);
    inputs.omissions.cut_texts += std::ssize(tokens) > text.context ? 1 : 0;
    for (std::uint32_t place = 0; place < std::min<std::size_t>(tokens.size(), text.context); ++place) {
      inputs.entries.push_back({place, static_cast<std::uint32_t>(tokens[place])});
    }
    inputs.starts.push_back(inputs.entries.size());
  }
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

void read_features(const Numbers& numbers, const Schema& schema, SparseInputs& inputs) {
  const Table& table = numbers.table();
  std::size_t stride = 0;
  for (const Column& input : schema.inputs) stride += entries_of(input);
  inputs.entries.resize(table.rows() * stride);
  inputs.starts.reserve(table.rows() + 1);
  for (std::size_t row = 1; row <= table.rows(); ++row) inputs.starts.push_back(row * stride);
  std::uint32_t first_place = 0;
  std::size_t first_entry = 0;
  for (const Column& input : schema.inputs) {
    const std::size_t column = table.column(input.name);
    const Values* const values =
        input.kind == Kind::category ? nullptr : &numbers.read(column, input.kind, input.notation);
    std::size_t& lacking = inputs.omissions.lacking.emplace_back();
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
    first_place += input.width();
    first_entry += entries_of(input);
  }
}

}  // namespace

Omissions& Omissions::operator+=(const Omissions& other) {
  rows += other.rows;
  cut_texts += other.cut_texts;
  lacking.resize(other.lacking.size());
  for (std::size_t i = 0; i < lacking.size(); ++i) lacking[i] += other.lacking[i];
  return *this;
}

std::vector<std::string> Omissions::notes(const Schema& schema) const {
  std::vector<std::string> lines;
  if (const auto& text = schema.text; text && cut_texts > 0) {
    lines.push_back(fmt::format("{} of {} {} are longer than {}.context, and are cut to {} tokens", cut_texts, rows,
                                text->second.empty() ? "texts" : "pairs of texts", text->tokenizer ? "data" : "model",
                                text->context));
  }
  std::vector<std::string> missing;
  std::vector<std::string> unknown;
  for (std::size_t i = 0; i < lacking.size(); ++i) {
    const Column& input = schema.inputs[i];
    if (lacking[i] == 0) continue;
    (input.kind == Kind::category ? unknown : missing)
        .push_back(fmt::format("{} in {}", lacking[i], shown(input.name)));
  }
  if (!missing.empty()) lines.push_back("missing values: " + listed(missing));
  if (!unknown.empty()) lines.push_back("rare or new categories, which count as none: " + listed(unknown));
  return lines;
}

std::unique_ptr<const Inputs> read_inputs(const Numbers& numbers, const Schema& schema) {
  if (schema.text && schema.text->tokenizer) return encode_texts(numbers.table(), *schema.text);
  auto inputs = std::make_unique<SparseInputs>();
  if (schema.text) {
    read_tokens(numbers.table(), *schema.text, *inputs);
  } else {
    read_features(numbers, schema, *inputs);
  }
  inputs->omissions.rows = numbers.table().rows();
  inputs->format = schema.conventions.format;
  return inputs;
}

}  // namespace troupe::detail::csv
