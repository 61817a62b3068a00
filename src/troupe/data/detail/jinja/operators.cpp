#include "troupe/data/detail/jinja/operators.hpp"

#include <algorithm>
#include <cmath>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/printing.hpp"

namespace troupe::detail::jinja {
namespace {

/// For + - * // and %. Python's quotient is rounded down.
std::int64_t calculate_integers(std::string_view sign, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflows = false;
  if (sign == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (right == -1) {
    overflows = sign == "//" && __builtin_sub_overflow(0, left, &result);
  } else {
    const std::int64_t over = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = sign == "//" ? left / right - over : left % right + over * right;
  }
  if (overflows) throw Fault("integers of more than 64 bits are not supported");
  return result;
}

double calculate_floats(std::string_view sign, double left, double right) {
  if (sign == "+") return left + right;
  if (sign == "-") return left - right;
  if (sign == "*") return left * right;
  if (sign == "/") return left / right;
  if (sign == "**") return std::pow(left, right);
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return sign == "%" ? rest : std::round((left - rest) / right);
}

Value calculate_numbers(std::string_view sign, const Value& left, const Value& right) {
  if ((sign[0] == '/' || sign == "%") && right.number() == 0) throw Fault("division by zero");
  if (left.is<double>() || right.is<double>() || sign == "/" || (sign == "**" && right.integer() < 0)) {
    return calculate_floats(sign, left.number(), right.number());
  }
  if (sign != "**") return calculate_integers(sign, left.integer(), right.integer());
  spend(right.integer());
  std::int64_t power = 1;
  for (std::int64_t count = 0; count < right.integer(); ++count) power = calculate_integers("*", power, left.integer());
  return power;
}

Value repeat(const Value& sequence, std::int64_t times) {
  spend(std::max<std::int64_t>(times, 0));
  Text text;
  List list;
  for (; times > 0; --times) {
    if (const auto* part = sequence.get<List>()) {
      spend(part->items.size());
      list.items.insert(list.items.end(), part->items.begin(), part->items.end());
    } else {
      text += sequence.text();
    }
  }
  if (sequence.is<Text>()) return text;
  list.kind = sequence.get<List>()->kind;
  return list;
}

bool is_within(const Value& part, const Value& whole) {
  if (whole.is<Text>()) return find_text(whole.text().view(), part.text().view()) != std::string_view::npos;
  if (whole.is<Dict>()) return whole.dict().find(part) != nullptr;
  return std::ranges::any_of(whole.elements()->items, [&](const Value& item) { return equal(item, part); });
}

Value attribute_of_loop(const Loop& loop, std::string_view name) {
  const std::vector<Value>& items = loop.list->items;
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return loop.index + 1 == items.size();
  if (name == "length") return items.size();
  if (name == "revindex0") return items.size() - loop.index - 1;
  if (name == "revindex") return items.size() - loop.index;
  if (name == "previtem") return loop.index > 0 ? items[loop.index - 1] : Value();
  if (name == "nextitem") return loop.index + 1 < items.size() ? items[loop.index + 1] : Value();
  throw Fault("`loop.{:.60}` is not supported", name);
}

/// The places that a slice takes from a sequence of this length.
struct Stride {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

Stride stride_of(std::int64_t length, const Value& start, const Value& stop, const Value& step) {
  const std::int64_t by = step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (by == 0) throw Fault("the step of a slice is zero");
  const std::int64_t lowest = by > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto place = [&](const Value& bound, std::int64_t otherwise) {
    if (bound.is<None>()) return otherwise;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t first = place(start, by > 0 ? lowest : highest);
  const std::int64_t distance = place(stop, by > 0 ? highest : lowest) - first;
  return {first, std::max<std::int64_t>((distance + by + (by > 0 ? -1 : 1)) / by, 0), by};
}

Text characters_of(const Text& text, std::int64_t first, std::int64_t count) {
  std::size_t begin = 0;
  for (; first > 0; --first) next_character(text.view(), begin);
  std::size_t end = begin;
  for (; count > 0; --count) next_character(text.view(), end);
  return text.slice(begin, end);
}

}  // namespace

Value calculate(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "~" || (sign == "+" && left.is<Text>() && right.is<Text>())) {
    Text joined = to_text(left);
    joined += right.is<Text>() ? right.text() : to_text(right);
    return joined;
  }
  if (left.is_number() && right.is_number()) return calculate_numbers(sign, left, right);
  if (sign == "+" && left.is<List>() && right.is<List>()) {
    List joined = *left.get<List>();
    joined.items.insert(joined.items.end(), right.get<List>()->items.begin(), right.get<List>()->items.end());
    return joined;
  }
  if (sign == "*" && (left.is<Text>() || left.is<List>())) return repeat(left, right.integer());
  if (sign == "*" && (right.is<Text>() || right.is<List>())) return repeat(right, left.integer());
  throw Fault("`{}` is not supported for {} and {}", sign, left.description(), right.description());
}

bool less(const Value& left, const Value& right) {
  spend();
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  if (left.is<Text>() && right.is<Text>()) {
    spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text().view() < right.text().view();
  }
  if (left.is<List>() && right.is<List>()) {
    const auto& lefts = left.get<List>()->items;
    const auto& rights = right.get<List>()->items;
    const auto [one, other] = std::ranges::mismatch(lefts, rights, equal);
    return other != rights.end() && (one == lefts.end() || less(*one, *other));
  }
  throw Fault("{} and {} have no order", left.description(), right.description());
}

bool compare(std::string_view sign, const Value& left, const Value& right) {
  if (sign == "==" || sign == "!=") return equal(left, right) == (sign == "==");
  if (sign == "in" || sign == "not in") return is_within(left, right) == (sign == "in");
  return (sign[0] == '<' ? less(left, right) : less(right, left)) || (sign.ends_with('=') && equal(left, right));
}

Value attribute_of(const Value& object, std::string_view name) {
  if (object.is<Undefined>()) throw Fault("{} has no `{:.60}`", object.description(), name);
  if (const auto* loop = object.get<Loop>()) return attribute_of_loop(*loop, name);
  if (const Builtin method = find_method(object, name)) return Function{method, object};
  const Dict* dict = object.is<Namespace*>() ? &(*object.get<Namespace*>())->attributes : object.get<Dict>();
  const Value* found = dict != nullptr ? dict->find(name) : nullptr;
  return found != nullptr ? *found : Undefined{name};
}

Value item_of(const Value& object, const Value& key) {
  if (object.is<Undefined>()) throw Fault("{} has no items", object.description());
  if (const Value* found = object.is<Dict>() ? object.dict().find(key) : nullptr) return *found;
  if (key.is<Text>()) {
    const Value attribute = attribute_of(object, key.text().view());
    return attribute.is<Undefined>() ? Value() : attribute;
  }
  if (!key.is_integer() || !(object.is<List>() || object.is<Text>())) return {};
  const auto length = static_cast<std::int64_t>(object.length());
  const std::int64_t place = key.integer() + (key.integer() < 0 ? length : 0);
  if (place < 0 || place >= length) return {};
  return object.is<List>() ? object.get<List>()->items[place] : characters_of(object.text(), place, 1);
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is<List>() && !object.is<Text>()) throw Fault("{} cannot be sliced", object.description());
  const auto [first, count, by] = stride_of(static_cast<std::int64_t>(object.length()), start, stop, step);
  if (object.is<Text>() && by == 1) return characters_of(object.text(), first, count);
  const auto elements = object.elements();
  List taken{.kind = elements->kind};
  for (std::int64_t index = 0; index < count; ++index) taken.items.push_back(elements->items[first + index * by]);
  if (object.is<List>()) return taken;
  Text text;
  for (const Value& character : taken.items) text += character.text();
  return text;
}

}  // namespace troupe::detail::jinja
