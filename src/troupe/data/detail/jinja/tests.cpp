// Jinja's tests, as in `value is string`.

#include <map>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/operators.hpp"

namespace troupe::detail::jinja {
namespace {

bool is_multiple(const Value& value, const Value& of) { return !calculate("%", value, of).truth(); }

/// An undefined value passes too: it has a length, of zero.
bool is_collection(const Value& value) {
  return value.is<Text>() || value.is<List>() || value.is<Dict>() || value.is<Undefined>();
}

bool is_same(const Value& one, const Value& other) {
  if (one.is<Dict>() || one.is<List>()) {
    return one.get<Dict>() == other.get<Dict>() && one.get<List>() == other.get<List>();
  }
  return one.is<bool>() == other.is<bool>() && one.is<double>() == other.is<double>() && equal(one, other);
}

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  static const std::map<std::string_view, bool (*)(const Value&)> properties{
      {"boolean", [](const Value& x) { return x.is<bool>(); }},
      {"callable", [](const Value& x) { return x.is<Function>(); }},
      {"defined", [](const Value& x) { return !x.is<Undefined>(); }},
      {"even", [](const Value& x) { return is_multiple(x, 2); }},
      {"false", [](const Value& x) { return x.is<bool>() && !x.truth(); }},
      {"float", [](const Value& x) { return x.is<double>(); }},
      {"integer", [](const Value& x) { return x.is<std::int64_t>(); }},
      {"iterable", is_collection},
      {"mapping", [](const Value& x) { return x.is<Dict>(); }},
      {"none", [](const Value& x) { return x.is<None>(); }},
      {"number", [](const Value& x) { return x.is_number(); }},
      {"odd", [](const Value& x) { return !is_multiple(x, 2); }},
      {"sequence", is_collection},
      {"string", [](const Value& x) { return x.is<Text>(); }},
      {"true", [](const Value& x) { return x.is<bool>() && x.truth(); }},
      {"undefined", [](const Value& x) { return x.is<Undefined>(); }}};
  static const std::map<std::string_view, std::string_view> comparisons{
      {"==", "=="}, {"eq", "=="}, {"equalto", "=="},    {"!=", "!="}, {"ne", "!="}, {"<", "<"},
      {"lt", "<"},  {"<=", "<="}, {"lessthan", "<"},    {"le", "<="}, {">", ">"},   {"gt", ">"},
      {">=", ">="}, {"ge", ">="}, {"greaterthan", ">"}, {"in", "in"}};

  if (const auto found = properties.find(name); found != properties.end()) {
    arguments.bind();
    return found->second(value);
  }
  const auto [other] = arguments.bind("other");
  if (const auto found = comparisons.find(name); found != comparisons.end())
    return compare(found->second, value, other);
  if (name == "divisibleby") return is_multiple(value, other);
  if (name == "sameas") return is_same(value, other);
  throw Fault("the test `{:.60}` is not supported", name);
}

}  // namespace troupe::detail::jinja
