#include "troupe/data/detail/jinja/value.hpp"

#include <algorithm>

namespace troupe::detail::jinja {
namespace {

/// Printing, comparing and freeing a value take stack for each of its levels.
template <class Container>
std::shared_ptr<const Container> share(Container container, int depth_within) {
  if (depth_within >= deepest_value) throw Fault("a value nests deeper than the limit of {}", deepest_value);
  spend(3);
  container.depth = depth_within + 1;
  return std::make_shared<const Container>(std::move(container));
}

bool equal_lists(const List& left, const List& right) {
  return &left == &right || (left.kind == right.kind && std::ranges::equal(left.items, right.items, equal));
}

bool equal_dicts(const Dict& left, const Dict& right) {
  const auto is_in_right = [&](const auto& entry) {
    const Value* other = right.find(entry.first);
    return other != nullptr && equal(entry.second, *other);
  };
  return &left == &right ||
         (left.entries.size() == right.entries.size() && std::ranges::all_of(left.entries, is_in_right));
}

}  // namespace

Value::Value(Text value) : held_(std::make_shared<const Text>(std::move(value))) { spend(2); }

Value::Value(List value) {
  spend(value.items.size());
  int within = 0;
  for (const Value& item : value.items) within = std::max(within, item.depth());
  held_ = share(std::move(value), within);
}

Value::Value(Dict value) {
  spend(2 * value.entries.size());
  int within = 0;
  for (const auto& [key, item] : value.entries) within = std::max({within, key.depth(), item.depth()});
  held_ = share(std::move(value), within);
}

Value::Value(Function value) {
  const int within = value.self.depth();
  held_ = share(std::move(value), within);
}

Value::Value(Loop value) {
  const int within = value.list->depth;
  held_ = share(std::move(value), within);
}

int Value::depth() const {
  return std::visit(
      [](const auto& held) {
        if constexpr (requires { held->depth; }) return held->depth;
        return 0;
      },
      held_);
}

const Text& Value::text() const {
  if (!is<Text>()) throw Fault("expected a string, not {}", description());
  return *get<Text>();
}

const Dict& Value::dict() const {
  if (!is<Dict>()) throw Fault("expected a dict, not {}", description());
  return *get<Dict>();
}

std::int64_t Value::integer() const {
  if (!is_integer()) throw Fault("expected an integer, not {}", description());
  return is<bool>() ? static_cast<std::int64_t>(*get<bool>()) : *get<std::int64_t>();
}

double Value::number() const {
  if (!is_number()) throw Fault("expected a number, not {}", description());
  return is<double>() ? *get<double>() : static_cast<double>(integer());
}

bool Value::truth() const {
  if (is_number()) return number() != 0;
  if (const auto* text = get<Text>()) return text->size() > 0;
  if (const auto* list = get<List>()) return !list->items.empty() || list->kind == List::Kind::generator;
  if (const auto* dict = get<Dict>()) return !dict->entries.empty();
  return !is_absent();
}

std::size_t Value::length() const {
  if (const auto* text = get<Text>()) return count_characters(text->view());
  if (const auto* list = get<List>()) return list->items.size();
  if (const auto* dict = get<Dict>()) return dict->entries.size();
  if (is<Undefined>()) return 0;
  throw Fault("{} has no length", description());
}

std::shared_ptr<const List> Value::elements() const {
  if (is<List>()) return std::get<std::shared_ptr<const List>>(held_);
  List list;
  if (const auto* text = get<Text>()) {
    for (std::size_t at = 0; at < text->size();) {
      const std::size_t begin = at;
      next_character(text->view(), at);
      list.items.emplace_back(text->slice(begin, at));
    }
  } else if (const auto* dict = get<Dict>()) {
    for (const auto& entry : dict->entries) list.items.push_back(entry.first);
  } else if (!is<Undefined>()) {
    throw Fault("{} has no elements", description());
  }
  return Value(std::move(list)).elements();
}

std::string Value::description() const {
  static constexpr std::array names{"an undefined value", "none",   "a boolean", "an integer", "a float",
                                    "a string",           "a list", "a dict",    "a function", "a loop",
                                    "a namespace"};
  const auto* undefined = get<Undefined>();
  if (undefined != nullptr && !undefined->name.empty()) return fmt::format("the undefined `{:.60}`", undefined->name);
  return names[held_.index()];
}

bool equal(const Value& left, const Value& right) {
  spend();
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.is<Text>() && right.is<Text>()) {
    if (left.text().size() == right.text().size()) spend(left.text().size() / 256);
    return left.text().view() == right.text().view();
  }
  if (left.is<List>() && right.is<List>()) return equal_lists(*left.get<List>(), *right.get<List>());
  if (left.is<Dict>() && right.is<Dict>()) return equal_dicts(left.dict(), right.dict());
  if (left.is<Namespace*>() && right.is<Namespace*>()) return *left.get<Namespace*>() == *right.get<Namespace*>();
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

const Value* Dict::find(const Value& key) const {
  if (key.is<Text>()) return find(key.text().view());
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) { return equal(entry.first, key); });
  return found != entries.end() ? &found->second : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  spend(entries.size() * (32 + key.size()) / 256);
  for (const auto& [name, value] : entries) {
    if (const auto* text = name.get<Text>(); text != nullptr && text->view() == key) return &value;
  }
  return nullptr;
}

void Dict::set(Value key, Value value) {
  if (const Value* old = find(key)) {
    *const_cast<Value*>(old) = std::move(value);
  } else {
    entries.emplace_back(std::move(key), std::move(value));
  }
}

void Arguments::bind_to(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size()) {
    throw Fault("{} arguments are given where at most {} are supported", positional.size(), names.size());
  }
  std::ranges::copy(positional, values.begin());
  for (const auto& [name, value] : named) {
    spend(names.size());
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw Fault("the argument `{:.60}` is not supported here", name);
    values[found - names.begin()] = value;
  }
}

}  // namespace troupe::detail::jinja
