#include "troupe/data/detail/csv/samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/corpus.hpp"
#include "troupe/data/detail/csv/values.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/in_place.hpp"
#include "troupe/data/detail/listing.hpp"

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
  Rows(const data::Signature& signature, Inputs inputs, std::vector<std::uint32_t> targets)
      : InPlaceDataset(std::ssize(targets), signature.input, {signature.classes.empty() ? DType::f32 : DType::i32, {}}),
        inputs_(std::move(inputs)),
        targets_(std::move(targets)) {}

  std::uint64_t fingerprint() const override {
    const std::uint64_t key = digest(0, std::as_bytes(std::span(inputs_.entries)));
    return digest(key, std::as_bytes(std::span(targets_)));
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
};

Inputs read_tokens(const Table& table, const TextColumn& text) {
  const std::size_t column = table.column(text.name);
  Inputs inputs;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (std::uint32_t place = 0; const std::int32_t token : text.words.tokens(table.cell(row, column), text.context)) {
      inputs.entries.push_back({place++, static_cast<std::uint32_t>(token)});
    }
    inputs.starts.push_back(inputs.entries.size());
  }
  return inputs;
}

Entry number_entry(const Column& input, double value) {
  constexpr double farthest = 1e6;
  if (std::isnan(value)) return input.flags_missing ? Entry{1, bits_of(1)} : Entry{};
  return {0, bits_of(std::clamp((value - input.mean) / input.deviation, -farthest, farthest))};
}

Entry category_entry(const Column& input, std::string_view cell, const Conventions& conventions) {
  const auto category = input.categories.find(conventions.is_missing(cell) ? "" : cell);
  return category ? Entry{static_cast<std::uint32_t>(*category), bits_of(1)} : Entry{};
}

Inputs read_features(const Table& table, const Schema& schema, const Numbers& numbers) {
  const std::size_t stride = schema.inputs.size();
  Inputs inputs{.entries = std::vector<Entry>(table.rows() * stride)};
  for (std::size_t row = 1; row <= table.rows(); ++row) inputs.starts.push_back(row * stride);
  std::uint32_t first_place = 0;
  for (std::size_t i = 0; i < stride; ++i) {
    const Column& input = schema.inputs[i];
    const std::size_t column = table.column(input.name);
    const auto values = input.kind == Kind::category ? std::vector<double>() : numbers.read(column, input.kind);
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const Entry entry = values.empty() ? category_entry(input, table.cell(row, column), schema.conventions)
                                         : number_entry(input, values[row]);
      inputs.entries[(row * stride) + i] = {first_place + entry.place, entry.bits};
    }
    first_place += input.width();
  }
  return inputs;
}

std::vector<std::uint32_t> read_targets(const Table& table, const Schema& schema, const Numbers& numbers) {
  const Column& label = schema.label;
  const std::size_t column = table.column(label.name);
  const auto values = label.kind == Kind::category ? std::vector<double>() : numbers.read(column, label.kind);
  std::vector<std::uint32_t> targets;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    if (values.empty() ? schema.conventions.is_missing(cell) : std::isnan(values[row]))
      table.refuse(row, column, no_label);
    if (!values.empty()) {
      targets.push_back(bits_of(values[row]));
    } else if (const auto number = label.categories.find(cell)) {
      targets.push_back(*number);
    } else {
      const auto nearest = nearest_name(cell.substr(0, 200), label.categories.all());
      table.refuse(row, column,
                   fmt::format("which is not a class of the training data{}",
                               nearest ? "; did you mean " + shown(*nearest) + '?' : ""));
    }
  }
  return targets;
}

/// Whether a file of texts is a table, rather than one text a line. A line of prose may well hold a column's name
/// between commas, so under another ending than a table's the header must be beyond doubt.
bool is_table(std::string_view text, const std::filesystem::path& path, const Schema& schema) {
  if (is_one_of(path.extension().string(), {".csv", ".tsv"})) return true;
  const Header header = find_header(text, schema.names(true));
  if (header.matches != 1) return header.matches > 1;
  if (header.below.separator == '\t') return true;
  Records below = header.below;
  Fields row;
  return header.rows_above == 0 && below.next(row) && row.size() == header.names.size();
}

std::string listed(std::string_view heading, const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += (i == 0 ? fmt::format("; {}: ", heading) : ", ") + shown(names[i]);
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

}  // namespace

TablePreparation::TablePreparation(Schema schema)
    : schema_(std::move(schema)),
      signature_{.input = {schema_.text ? DType::i32 : DType::f32, {schema_.width()}},
                 .vocabulary = schema_.text ? schema_.text->words.vocabulary() : 0,
                 .classes = schema_.label.categories.all(),
                 .target_mean = schema_.label.mean,
                 .target_deviation = schema_.label.deviation} {}

std::shared_ptr<const data::Dataset> TablePreparation::labelled(const std::filesystem::path& path) const {
  return labelled(path, Source::later);
}

std::shared_ptr<const data::Dataset> TablePreparation::labelled(const std::filesystem::path& path,
                                                                Source source) const {
  const Table table(read_text(path), path.string(), schema_.names(true));
  refuse_totals(table, schema_.text ? schema_.text->name : "");
  return samples(table, source, true);
}

std::string TablePreparation::summary() const {
  const std::size_t classes = signature_.classes.size();
  std::string line = fmt::format("predicting {} as {}", shown(schema_.label.name),
                                 classes == 0 ? "a number" : fmt::format("one of {} classes", classes));
  std::map<Kind, std::vector<std::string>> inputs;
  for (const Column& input : schema_.inputs) inputs[input.kind].push_back(input.name);
  return line + listed("numbers", inputs[Kind::number]) + listed("dates", inputs[Kind::date]) +
         listed("categories", inputs[Kind::category]) +
         listed("left out, since they are constant or never recur", schema_.unused);
}

data::Questions TablePreparation::unlabelled(const std::filesystem::path& path) const {
  if (is_json_lines(path)) {
    throw InputError(
        fmt::format("{}: is JSON, expected a table{}", path.string(), schema_.text ? " or a text a line" : ""));
  }
  const std::string text = read_text(path);
  const Table table = schema_.text && !is_table(text, path, schema_)
                          ? Table::of_lines(text, path.string(), schema_.text->name)
                          : Table(text, path.string(), schema_.names(false));
  data::Questions questions{.samples = samples(table, Source::later, false), .heading = "line"};
  for (std::size_t row = 0; row < table.rows(); ++row) questions.names.push_back(std::to_string(table.line(row)));
  return questions;
}

std::shared_ptr<const data::Dataset> TablePreparation::samples(const Table& table, Source source,
                                                               bool with_label) const {
  const Numbers numbers(table, schema_.conventions, source);
  auto targets = with_label ? read_targets(table, schema_, numbers) : std::vector<std::uint32_t>(table.rows());
  return std::make_shared<Rows>(
      signature_, schema_.text ? read_tokens(table, *schema_.text) : read_features(table, schema_, numbers),
      std::move(targets));
}

}  // namespace troupe::detail::csv
