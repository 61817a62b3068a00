#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/tables/schema.hpp"

namespace troupe::detail::csv {
namespace {

constexpr std::array<std::string_view, 3> kind_names = {"number", "date", "category"};

Json describe(const Column& column) {
  Json json = {{"name", column.name}, {"kind", kind_names[static_cast<std::size_t>(column.kind)]}};
  if (column.kind == Kind::category) {
    json["categories"] = column.categories.all();
    if (column.is_embedded) json["embedded"] = true;
  } else {
    json["mean"] = column.mean;
    json["deviation"] = column.deviation;
    json["flags_missing"] = column.flags_missing;
    if (!column.notation.unit.empty()) json["unit"] = column.notation.unit;
    if (column.notation.order) json["date_order"] = order_names[static_cast<int>(*column.notation.order)];
  }
  return json;
}

Json describe(const Label& label) {
  Json json = describe(static_cast<const Column&>(label));
  if (label.has_columns) json["columns"] = true;
  if (!label.separator.empty()) json["separator"] = label.separator;
  return json;
}

Json describe(const TextColumn& text) {
  Json json = {{"name", text.name}, {"context", text.context}};
  if (!text.second.empty()) json["second"] = text.second;
  if (text.tokenizer) {
    json["tokenizer"] = text.tokenizer->json();
  } else {
    json["words"] = text.words.known();
  }
  return json;
}

struct Parser {
  std::string_view origin;

  void expect(bool holds, std::string_view name) const {
    if (!holds) throw InputError(fmt::format("{}: is damaged: \"{}\" is missing or has a wrong value", origin, name));
  }

  const Json& get(const Json& object, std::string_view name, bool (Json::*is_of_type)() const noexcept) const {
    const Json& value = member(object, name);
    expect((value.*is_of_type)(), name);
    return value;
  }

  std::string text(const Json& object, std::string_view name) const { return get(object, name, &Json::is_string); }

  std::vector<std::string> texts(const Json& object, std::string_view name) const {
    const Json& list = get(object, name, &Json::is_array);
    expect(std::all_of(list.begin(), list.end(), [](const Json& item) { return item.is_string(); }), name);
    return list;
  }

  std::int64_t count(const Json& object, std::string_view name) const {
    const std::int64_t value = get(object, name, &Json::is_number_integer);
    expect(value >= 1, name);
    return value;
  }

  std::optional<DateOrder> order(const Json& object) const {
    if (!object.contains("date_order")) return {};
    const auto found = std::ranges::find(order_names, text(object, "date_order"));
    expect(found != order_names.end(), "date_order");
    return static_cast<DateOrder>(found - order_names.begin());
  }

  Column column(const Json& json) const {
    const auto kind = std::ranges::find(kind_names, text(json, "kind"));
    expect(kind != kind_names.end(), "kind");
    Column column{.name = text(json, "name"), .kind = static_cast<Kind>(kind - kind_names.begin())};
    if (column.kind == Kind::category) {
      column.categories = Names(texts(json, "categories"));
      expect(column.width() > 0, "categories");
      column.is_embedded = member(json, "embedded") == true;
    } else {
      column.mean = get(json, "mean", &Json::is_number);
      column.deviation = get(json, "deviation", &Json::is_number);
      column.flags_missing = get(json, "flags_missing", &Json::is_boolean);
      expect(column.deviation > 0, "deviation");
      column.notation = {.unit = json.contains("unit") ? text(json, "unit") : "", .order = order(json)};
    }
    return column;
  }

  Label label(const Json& json) const {
    Label label{column(json), member(json, "columns") == true,
                json.contains("separator") ? text(json, "separator") : ""};
    expect(!label.is_multiple() || label.kind == Kind::category, "kind");
    return label;
  }

  TextColumn text_column(const Json& json) const {
    TextColumn column{.name = text(json, "name"), .context = count(json, "context")};
    if (json.contains("tokenizer")) {
      column.tokenizer = data::Tokenizer::parse(text(json, "tokenizer"), origin);
      if (json.contains("second")) column.second = text(json, "second");
    } else {
      column.words = Words(texts(json, "words"));
    }
    return column;
  }
};

}  // namespace

std::string to_json(const Schema& schema) {
  Json json = {{"kind", "csv"}, {"format", schema.conventions.format}, {"label", describe(schema.label)}};
  json["missing"] = schema.conventions.missing;
  if (schema.conventions.decimal) json["decimal"] = std::string(1, *schema.conventions.decimal);
  if (const auto order = schema.conventions.date_order) json["date_order"] = order_names[static_cast<int>(*order)];
  if (!schema.conventions.encoding.empty()) json["encoding"] = schema.conventions.encoding;
  for (const Column& input : schema.inputs) json["inputs"].push_back(describe(input));
  if (schema.text) json["text"] = describe(*schema.text);
  if (schema.weight) json["weight"] = {{"name", schema.weight->name}, {"mean", schema.weight->mean}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Schema parse_schema(std::string_view text, std::string_view origin) {
  const Json json = parse_json(text, origin);
  const Parser parser{origin};
  parser.expect(parser.text(json, "kind") == "csv", "kind");
  const std::int64_t found = parser.count(json, "format");
  if (found > latest_format) {
    throw InputError(fmt::format("{}: has format {}, and this Troupe reads up to {}; use a later one", origin, found,
                                 latest_format));
  }
  Schema schema{.conventions = {.format = static_cast<int>(found),
                                .missing = parser.texts(json, "missing"),
                                .date_order = parser.order(json)},
                .label = parser.label(member(json, "label"))};
  if (json.contains("decimal")) {
    const std::string mark = parser.text(json, "decimal");
    parser.expect(mark == "." || mark == ",", "decimal");
    schema.conventions.decimal = mark[0];
  }
  if (json.contains("encoding")) {
    schema.conventions.encoding = parser.text(json, "encoding");
    parser.expect(is_encoding(schema.conventions.encoding), "encoding");
  }
  if (const Json& weight = member(json, "weight"); !weight.is_null()) {
    schema.weight = {.name = parser.text(weight, "name"), .mean = parser.get(weight, "mean", &Json::is_number)};
    parser.expect(schema.weight->mean > 0, "mean");
  }
  if (const Json& column = member(json, "text"); !column.is_null()) {
    schema.text = parser.text_column(column);
  } else {
    for (const Json& input : parser.get(json, "inputs", &Json::is_array)) schema.inputs.push_back(parser.column(input));
  }
  parser.expect(schema.width() >= 1 && schema.width() <= most_inputs, schema.text ? "context" : "inputs");
  parser.expect(std::ranges::is_sorted(schema.inputs, {}, &Column::is_embedded), "embedded");
  return schema;
}

}  // namespace troupe::detail::csv
