// Jinja's filters, with the `tojson` of transformers.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/operators.hpp"
#include "troupe/data/detail/jinja/printing.hpp"

namespace troupe::detail::jinja {
namespace filters {
namespace {

Value call_method(const Value& self, std::string_view name, const Arguments& arguments = {}) {
  return find_method(self, name)(self, arguments);
}

Value generator(std::vector<Value> items) { return List{std::move(items), List::Kind::generator}; }

/// A width is a number of spaces, or a string.
Text indentation(const Value& width) { return (width.is<Text>() ? width : calculate("*", Text(" "), width)).text(); }

/// Follows a path such as "function.name"; an absent one leads to the value itself.
Value follow(Value value, const Value& path) {
  if (!path.is<Text>()) return path.is_absent() ? value : item_of(value, path);
  const Value names = call_method(path, "split", {{Text(".")}});
  for (const Value& name : names.get<List>()->items) {
    const std::string_view digits = name.text().view();
    std::int64_t index = 0;
    const bool is_index = !digits.empty() && std::from_chars(digits.begin(), digits.end(), index).ptr == digits.end();
    value = item_of(value, is_index ? index : name);
  }
  return value;
}

/// What the filters that sort and compare go by.
Value key_of(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(item, path);
  return key.is<Text>() && !case_sensitive.truth() ? lower_case(key.text()) : key;
}

Value sorted(const List& list, const Value& path, const Value& case_sensitive, const Value& reverse) {
  std::multimap<Value, Value, bool (*)(const Value&, const Value&)> by_key(
      reverse.truth() ? +[](const Value& one, const Value& other) { return less(other, one); } : less);
  for (const Value& item : list.items) by_key.emplace(key_of(item, path, case_sensitive), item);
  List result;
  for (const auto& entry : by_key) result.items.push_back(entry.second);
  return result;
}

Value sort(const Value& value, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] = arguments.bind("reverse", "case_sensitive", "attribute");
  return sorted(*value.elements(), path, case_sensitive, reverse);
}

Value dictsort(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  const int place = equal(by, Text("value")) ? 1 : 0;
  return sorted(*call_method(value.dict(), "items").elements(), place, case_sensitive, reverse);
}

template <bool largest>
Value extreme(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  return item_of(sorted(*value.elements(), path, case_sensitive, largest), 0);
}

Value unique(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const auto all = value.elements();
  Dict seen;
  for (const Value& item : all->items) {
    if (Value key = key_of(item, path, case_sensitive); seen.find(key) == nullptr) seen.set(std::move(key), item);
  }
  return generator(call_method(std::move(seen), "values").elements()->items);
}

Arguments without_first(Arguments arguments, Value& first) {
  if (arguments.positional.empty()) throw Fault("a filter lacks an argument");
  first = arguments.positional.front();
  arguments.positional.erase(arguments.positional.begin());
  return arguments;
}

/// `select`, `reject`, `selectattr` and `rejectattr`.
template <bool keeps, bool by_attribute>
Value select(const Value& value, const Arguments& arguments) {
  if (!value.truth()) return generator({});
  Value path;
  Value test;
  Arguments rest = by_attribute ? without_first(arguments, path) : arguments;
  if (!rest.positional.empty()) rest = without_first(rest, test);
  const auto all = value.elements();
  std::vector<Value> kept;
  for (const Value& item : all->items) {
    spend();
    const Value tested = follow(item, path);
    if ((test.is_absent() ? tested.truth() : apply_test(test.text().view(), tested, rest)) == keeps) {
      kept.push_back(item);
    }
  }
  return generator(std::move(kept));
}

Value map(const Value& value, const Arguments& arguments) {
  if (!value.truth()) return generator({});
  std::vector<Value> items = value.elements()->items;
  if (arguments.positional.empty()) {
    const auto [path, otherwise] = arguments.bind("attribute", "default");
    for (Value& item : items) {
      item = follow(item, path);
      if (item.is<Undefined>() && !otherwise.is_absent()) item = otherwise;
    }
  } else {
    Value filter;
    const Arguments rest = without_first(arguments, filter);
    if (filter.text().view() == "map") throw Fault("`map` of `map` is not supported");
    for (Value& item : items) item = apply_filter(filter.text().view(), item, rest);
  }
  return generator(std::move(items));
}

Value join(const Value& value, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind("d", "attribute");
  List parts{value.elements()->items};
  for (Value& part : parts.items) part = to_text(follow(part, path));
  return call_method(to_text(separator), "join", {{std::move(parts)}});
}

Value sum(const Value& value, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  const auto all = value.elements();
  spend(all->items.size());
  Value total = start.is_absent() ? 0 : start;
  for (const Value& item : all->items) total = calculate("+", total, follow(item, path));
  return total;
}

Value with_default(const Value& value, const Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.bind("default_value", "boolean");
  if (!value.is<Undefined>() && (value.truth() || !if_false.truth())) return value;
  return arguments.positional.empty() && otherwise.is<Undefined>() ? Text() : otherwise;
}

Value indent(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text margin = indentation(width.is_absent() ? 4 : width);
  const auto lines = call_method(calculate("+", value, Text("\n")), "splitlines").elements();
  Text text;
  for (const Value& line : lines->items) {
    const bool is_first = &line == lines->items.data();
    if (!is_first) text += "\n";
    if (is_first ? first.truth() : line.truth() || blank.truth()) text += margin;
    text += line.text();
  }
  return text;
}

Value tojson(const Value& value, const Arguments& arguments) {
  const auto [ascii, width, separators, sorts] = arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ascii = ascii.truth(), .sorts_keys = sorts.truth()};
  if (!width.is_absent()) {
    style.indent = indentation(width);
    style.after_item = Text(",");
  }
  if (!separators.is_absent()) {
    style.after_item = item_of(separators, 0).text();
    style.after_key = item_of(separators, 1).text();
  }
  return to_json_text(value, style);
}

template <class Number>
std::optional<Number> parse_number(const Text& text) {
  spend_on_bytes(text.size());
  std::string_view digits = stripped(text.view());
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

std::optional<double> float_from(const Value& value) {
  if (value.is<Text>()) return parse_number<double>(value.text());
  return value.is_number() || value.is<Undefined>() ? std::optional(value.number()) : std::nullopt;
}

Value to_float(const Value& value, const Arguments& arguments) {
  const auto [otherwise] = arguments.bind("default");
  if (const auto number = float_from(value)) return *number;
  return otherwise.is<Undefined>() ? 0.0 : otherwise;
}

Value to_integer(const Value& value, const Arguments& arguments) {
  const auto [otherwise] = arguments.bind("default");
  if (value.is_integer()) return value.integer();
  if (const auto whole = value.is<Text>() ? parse_number<std::int64_t>(value.text()) : std::nullopt) return *whole;
  const auto number = float_from(value);
  if (!number || !std::isfinite(*number)) return otherwise.is<Undefined>() ? 0 : otherwise;
  if (std::abs(*number) >= 0x1p63) throw Fault("integers of more than 64 bits are not supported");
  return static_cast<std::int64_t>(*number);
}

/// Unlike Python's method, it begins a word only after a space, a hyphen or an opening bracket.
Value title(const Value& value) {
  const Text text = to_text(value);
  Text changed;
  for (std::size_t begin = 0, at = 0; at < text.size(); begin = at) {
    while (at < text.size()) {
      const char32_t character = next_character(text.view(), at);
      if (is_space(character) || std::u32string_view(U"-({[<").find(character) != std::u32string_view::npos) break;
    }
    changed += call_method(text.slice(begin, at), "capitalize").text();
  }
  return changed;
}

Value reverse(const Value& value) {
  if (value.is<Text>()) return slice_of(value, None{}, None{}, -1);
  const auto all = value.elements();
  return generator({all->items.rbegin(), all->items.rend()});
}

Value items(const Value& value) {
  if (value.is<Undefined>()) return generator({});
  return generator(call_method(value.dict(), "items").elements()->items);
}

template <int place>
Value element(const Value& value) {
  return item_of(value.is<Dict>() || value.is<Undefined>() ? *value.elements() : value, place);
}

Value absolute(const Value& value) { return calculate("*", value, value.number() < 0 ? -1 : 1); }
Value length(const Value& value) { return value.length(); }
Value list(const Value& value) { return List{value.elements()->items}; }
Value string(const Value& value) { return to_text(value); }

template <Value (*filter)(const Value&)>
Value plain(const Value& value, const Arguments& arguments) {
  arguments.bind();
  return filter(value);
}

}  // namespace
}  // namespace filters

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  using namespace filters;
  static const std::map<std::string_view, Builtin> table{{"abs", plain<absolute>},
                                                         {"count", plain<length>},
                                                         {"d", with_default},
                                                         {"default", with_default},
                                                         {"dictsort", dictsort},
                                                         {"first", plain<element<0>>},
                                                         {"float", to_float},
                                                         {"indent", indent},
                                                         {"int", to_integer},
                                                         {"items", plain<items>},
                                                         {"join", join},
                                                         {"last", plain<element<-1>>},
                                                         {"length", plain<length>},
                                                         {"list", plain<list>},
                                                         {"map", map},
                                                         {"max", extreme<true>},
                                                         {"min", extreme<false>},
                                                         {"reject", filters::select<false, false>},
                                                         {"rejectattr", filters::select<false, true>},
                                                         {"reverse", plain<reverse>},
                                                         {"safe", plain<string>},
                                                         {"select", filters::select<true, false>},
                                                         {"selectattr", filters::select<true, true>},
                                                         {"sort", sort},
                                                         {"string", plain<string>},
                                                         {"sum", sum},
                                                         {"title", plain<title>},
                                                         {"tojson", tojson},
                                                         {"unique", unique}};
  if (const auto found = table.find(name); found != table.end()) return found->second(value, arguments);
  if (name == "trim") return call_method(to_text(value), "strip", arguments);
  if (name == "capitalize" || name == "lower" || name == "upper" || name == "replace") {
    return call_method(to_text(value), name, arguments);
  }
  throw Fault("the filter `{:.60}` is not supported", name);
}

}  // namespace troupe::detail::jinja
