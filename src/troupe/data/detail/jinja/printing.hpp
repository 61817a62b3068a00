#pragma once

#include "troupe/data/detail/jinja/value.hpp"

namespace troupe::detail::jinja {

/// Python's `str`: a string as it is, and anything else as its `repr`.
Text to_text(const Value& value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ascii = false;
  bool sorts_keys = false;
  std::optional<Text> indent;
  Text after_item{", "};
  Text after_key{": "};
};

Text to_json_text(const Value& value, const JsonStyle& style);

}  // namespace troupe::detail::jinja
