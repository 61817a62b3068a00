#pragma once

// What a template can call by name. A new filter, test or method is a function and a row in its file's table.

#include "troupe/data/detail/jinja/value.hpp"

namespace troupe::detail::jinja {

using Builtin = Value (*)(const Value& self, const Arguments& arguments);

/// `value | name(arguments)` and `value is name(arguments)`. One that is not supported is a Fault.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

/// Null if there is none. As in Jinja's sandbox, there is no method that would change `object`.
Builtin find_method(const Value& object, std::string_view name);

/// The global function of this name, or null. `namespace` is the interpreter's own.
Builtin find_function(std::string_view name);

/// As Python's `dict(...)`.
Dict dict_from(const Arguments& arguments);

/// Thrown by `raise_exception`: the template is sound, and does not take these data.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace troupe::detail::jinja
