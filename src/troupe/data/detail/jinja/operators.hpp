#pragma once

// Python's operators. Operands that Python would refuse are a Fault.

#include "troupe/data/detail/jinja/value.hpp"

namespace troupe::detail::jinja {

/// For + - * / // % ** and Jinja's ~.
Value calculate(std::string_view sign, const Value& left, const Value& right);

/// For == != < <= > >=, "in" and "not in".
bool compare(std::string_view sign, const Value& left, const Value& right);

bool less(const Value& left, const Value& right);

/// `object.name`: a method or else an item. `name` must outlive the result.
Value attribute_of(const Value& object, std::string_view name);

/// `object[key]`: an item or else a method.
Value item_of(const Value& object, const Value& key);

/// `object[start:stop:step]`.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace troupe::detail::jinja
