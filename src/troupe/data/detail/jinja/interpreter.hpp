#pragma once

#include "troupe/data/detail/jinja/syntax.hpp"

namespace troupe::detail::jinja {

/// Bytes of the output.
struct Stretch {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// What one pass of a loop wrote, whose item was a dict with this mark.
struct Pass {
  std::size_t mark = 0;
  Stretch written;
};

/// Neither list has what a macro or a captured block wrote, since that may land anywhere.
struct Rendering {
  Text text;
  std::vector<Pass> passes;
  std::vector<Stretch> generations;  ///< What each `{% generation %}` wrote, in order.
};

/// After a Fault, `line` says where it is.
Rendering interpret(const Node& root, const Dict& variables, int& line);

}  // namespace troupe::detail::jinja
