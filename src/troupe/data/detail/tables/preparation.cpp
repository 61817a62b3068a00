#include "troupe/data/detail/tables/preparation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "troupe/data/detail/tables/questions.hpp"
#include "troupe/data/detail/tables/samples.hpp"
#include "troupe/data/detail/tables/values.hpp"
#include "troupe/data/detail/tokenizer/rules.hpp"

namespace troupe::detail::csv {
namespace {

/// As in `"price" in "€"`, or `"town" (12)`.
std::string summary_of(const Column& input) {
  const std::string name = shown(input.name);
  if (input.kind == Kind::category) {
    return fmt::format("{} ({}{})", name, input.categories.all().size(), input.is_embedded ? ", embedded" : "");
  }
  if (input.notation.order) return fmt::format("{} ({})", name, order_names[static_cast<int>(*input.notation.order)]);
  return input.notation.unit.empty() ? name : fmt::format("{} in {}", name, shown(input.notation.unit));
}

/// A sign that joins some classes' names into those of others, as in "bug", "ui" and "bug, ui"; or none.
std::string_view likely_separator(const Label& label) {
  for (const std::string_view sign : {",", ";", "|"}) {
    Label joined;
    joined.separator = sign;
    const auto is_class = [&](std::string_view name) { return label.categories.find(name).has_value(); };
    const auto is_list = [&](const std::string& name) {
      const std::vector<std::string_view> parts = joined.names_in(name, {});
      return parts.size() > 1 && !parse_any_number(name) && std::ranges::all_of(parts, is_class);
    };
    if (!label.is_multiple() && std::ranges::any_of(label.categories.all(), is_list)) return sign;
  }
  return {};
}

std::string summary_of(const Label& label) {
  std::vector<std::string> names = label.categories.all();
  if (names.empty()) return summary_of(static_cast<const Column&>(label)) + " as a number";
  if (const std::string_view sign = likely_separator(label); !sign.empty()) {
    return fmt::format(R"({} as one of {} classes (if a row may have several, set data.label_separator = "{}"))",
                       shown(label.name), names.size(), sign);
  }
  if (!label.has_columns) {
    return fmt::format("{} as {} of {} classes", shown(label.name), label.is_multiple() ? "any" : "one", names.size());
  }
  for (std::string& name : names) name = shown(name);
  return "yes or no for each of " + listed(names);
}

std::string value_in(const Column& input, std::span<const float> values) {
  if (input.kind != Kind::category)
    return input.flags_missing && values[1] == 1 ? "missing" : fmt::format("{:.3g}", values[0]);
  const std::vector<std::string>& names = input.categories.all();
  const std::size_t number = input.is_embedded
                                 ? static_cast<std::size_t>(values[0] + (256 * (values[1] + (256 * values[2])))) - 1
                                 : static_cast<std::size_t>(std::ranges::find(values, 1.0F) - values.begin());
  return number < names.size() ? shown(names[number]) : "unknown";
}

}  // namespace

TableOptions options_for(const Schema& schema) {
  return {.texts = schema.text ? schema.text->columns() : std::vector<std::string>(),
          .is_data = [&schema](std::string_view cell) {
            const auto knows = [&](const Column& column) { return column.categories.find(cell).has_value(); };
            return knows(schema.label) || std::ranges::any_of(schema.inputs, knows);
          }};
}

TablePreparation::TablePreparation(Schema schema) : schema_(std::move(schema)), signature_(signature_of(schema_)) {}

std::shared_ptr<const data::Dataset> TablePreparation::labelled(const std::filesystem::path& path) const {
  const std::vector<std::string> names = schema_.names(true);
  const Table table(read_table_file(path, schema_.conventions.encoding, names), names, options_for(schema_));
  const Numbers numbers(table, schema_.conventions, Source::later);
  Targets targets(numbers, schema_, "the training data");
  return labelled_samples(table, schema_, read_inputs(numbers, schema_), std::move(targets));
}

data::Questions TablePreparation::unlabelled(const std::filesystem::path& path) const {
  return read_questions(path, schema_);
}

void TablePreparation::stream_unlabelled(const std::filesystem::path& path, std::span<const std::string> keep,
                                         const std::function<void(const data::Questions&)>& take) const {
  stream_questions(path, schema_, keep, take);
}

const data::Tokenizer* TablePreparation::tokenizer() const {
  return schema_.text && schema_.text->tokenizer ? &*schema_.text->tokenizer : nullptr;
}

std::string TablePreparation::summary() const {
  std::string line = "predicting " + summary_of(schema_.label);
  if (schema_.weight) line += fmt::format("; weights: {}", shown(schema_.weight->name));
  if (const auto& text = schema_.text) {
    line += fmt::format("; text: {}{} (up to {} tokens, of {} known)", shown(text->name),
                        text->second.empty() ? "" : " and " + shown(text->second), text->context, text->vocabulary());
  }
  std::map<Kind, std::vector<std::string>> inputs;
  for (const Column& input : schema_.inputs) inputs[input.kind].push_back(summary_of(input));
  for (const auto& [kind, names] : inputs) {
    line += fmt::format("; {}: {}",
                        kind == Kind::number ? "numbers"
                        : kind == Kind::date ? "dates"
                                             : "categories",
                        listed(names));
  }
  for (auto [reason, names] : schema_.left_out) {
    for (std::string& name : names) name = shown(name);
    line += fmt::format("; left out, since they {}: {}", reason, listed(names));
  }
  return line;
}

std::string TablePreparation::describe(const HostTensor& input) const {
  std::vector<std::string> parts;
  if (const data::Tokenizer* const published = tokenizer()) {
    for (const std::int32_t token : input.values<std::int32_t>().first(schema_.width())) {
      if (token == data::EncodedText::padding) break;
      const std::string* const name = rules_of(*published).name_of(token);
      parts.push_back(name != nullptr ? *name : "[?]");
    }
    return fmt::format("{}", fmt::join(parts, " "));
  }
  if (schema_.text) {
    for (const std::int32_t token : input.values<std::int32_t>()) {
      if (token > 0)
        parts.push_back(token < Words::reserved ? "[?]" : schema_.text->words.known()[token - Words::reserved]);
    }
    return fmt::format("{}", fmt::join(parts, " "));
  }
  std::span<const float> values = input.values<float>();
  for (const Column& column : schema_.inputs) {
    parts.push_back(fmt::format("{} {}", column.name, value_in(column, values.first(column.width()))));
    values = values.subspan(column.width());
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace troupe::detail::csv
