#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe::detail::jinja {

struct Token {
  /// A sign is an operator, a bracket, or one of {{ }} {% %}.
  enum class Kind { text, name, string, integer, real, sign, end };

  Kind kind = Kind::end;
  std::string spelling;  ///< A string's is without its quotation marks and escapes.
  int line = 1;
};

/// Cuts a template into tokens, and drops its comments and the white space that Jinja does with `trim_blocks` and
/// `lstrip_blocks`. The last token is an `end`. After a Fault, `line` says where it is.
std::vector<Token> lex(std::string_view source, int& line);

}  // namespace troupe::detail::jinja
