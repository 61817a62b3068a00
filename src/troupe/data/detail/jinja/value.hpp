#pragma once

// Python's values, as far as a sandboxed template sees them. All but a namespace are immutable, so copies share them.

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "troupe/data/detail/jinja/limits.hpp"
#include "troupe/data/detail/jinja/text.hpp"

namespace troupe::detail::jinja {

struct List;
struct Dict;
struct Function;
struct Loop;
struct Namespace;

/// It prints as nothing and is false and empty; most other uses are faults.
struct Undefined {
  std::string_view name;  ///< Of what was looked up, in the template's syntax tree.
};

struct None {};

class Value {
 public:
  Value() = default;
  Value(Undefined value) : held_(value) {}
  Value(None value) : held_(value) {}
  Value(std::same_as<bool> auto value) : held_(value) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Value(Integer value) : held_(static_cast<std::int64_t>(value)) {}
  Value(std::same_as<double> auto value) : held_(value) {}
  Value(Text value);
  Value(List value);
  Value(Dict value);
  Value(Function value);
  Value(Loop value);
  Value(Namespace* value) : held_(value) {}

  /// Null unless it holds a T.
  template <class T>
  const T* get() const {
    if constexpr (std::is_class_v<T> && !std::same_as<T, Undefined> && !std::same_as<T, None>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&held_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&held_);
    }
  }

  template <class T>
  bool is() const {
    return get<T>() != nullptr;
  }

  /// Python counts a bool among the integers.
  bool is_integer() const { return is<std::int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }

  /// Whether an optional argument has been left out.
  bool is_absent() const { return is<Undefined>() || is<None>(); }

  /// These throw a Fault for a value of another type.
  const Text& text() const;
  const Dict& dict() const;
  std::int64_t integer() const;
  double number() const;

  bool truth() const;
  std::size_t length() const;

  /// What a loop over it goes through: a list's items, a dict's keys, a string's characters.
  std::shared_ptr<const List> elements() const;

  /// For a message, as in "a string" or "the undefined `name`".
  std::string description() const;

 private:
  int depth() const;

  std::variant<Undefined, None, bool, std::int64_t, double, std::shared_ptr<const Text>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, std::shared_ptr<const Function>, std::shared_ptr<const Loop>, Namespace*>
      held_;
};

/// As Python's `==`.
bool equal(const Value& left, const Value& right);

struct List {
  /// Filters such as `select` give a generator, which is true even if it is empty.
  enum class Kind { list, tuple, generator };

  std::vector<Value> items;
  Kind kind = Kind::list;
  int depth = 0;
};

struct Dict {
  std::vector<std::pair<Value, Value>> entries;
  std::optional<std::size_t> mark;  ///< The caller's, who learns what each pass of a loop over this dict writes.
  int depth = 0;

  /// Null if there is no such key.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(Value key, Value value);
};

/// The rendering that made it owns it, so that one which holds itself is freed too.
struct Namespace {
  Dict attributes;
};

/// The variable `loop`.
struct Loop {
  std::shared_ptr<const List> list;
  std::size_t index = 0;
  int depth = 0;
};

struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> named;

  /// The values of these parameters; undefined for those not given. Any other argument is a Fault.
  template <class... Names>
  std::array<Value, sizeof...(Names)> bind(const Names&... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }

  void bind_to(std::span<const std::string_view> names, std::span<Value> values) const;
};

struct Function {
  std::function<Value(const Value& self, const Arguments&)> call;
  Value self;  ///< Of a method.
  int depth = 0;
};

}  // namespace troupe::detail::jinja
