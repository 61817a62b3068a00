#pragma once

#include "troupe/data/detail/jinja/value.hpp"

namespace troupe::detail::jinja {

/// A node of a template's syntax tree. The comment of each kind lists its children.
struct Node {
  enum class Kind {
    // Expressions.
    constant,     ///< None; it has a `value`.
    variable,     ///< None; it has a `name`.
    list,         ///< The items.
    tuple,        ///< The items.
    dict,         ///< Keys and values in turn.
    attribute,    ///< The object, of which `name` is taken.
    item,         ///< The object, the key.
    slice,        ///< The object, start, stop, step.
    call,         ///< The function, the arguments.
    filter,       ///< The value, the arguments.
    test,         ///< The value, the arguments.
    named,        ///< The value of the argument or the default of the parameter `name`.
    negation,     ///< The operand of `not`.
    logic,        ///< The operands of `and` or `or`.
    arithmetic,   ///< The operands of the sign in `name`.
    comparison,   ///< The first operand, and each further one as a `named` with its sign.
    conditional,  ///< The value, the condition, the other value.
    capture,      ///< The block whose text is the value.

    // Statements.
    block,       ///< The statements.
    output,      ///< The expression.
    branches,    ///< Conditions and blocks in turn.
    loop,        ///< The target, the sequence, the condition, the body, the block for an empty sequence.
    assignment,  ///< The target, the value.
    macro,       ///< The parameters as `named`, the body.
    generation,  ///< The body.
    jump,        ///< None; `name` is "break" or "continue".
  };

  Kind kind = Kind::block;
  int line = 1;
  std::string name;
  Value value;
  std::vector<Node> children;
  int height = 1;

  /// Evaluating and freeing a tree take stack for each level, and a chain such as `a + b + c` has one for each sign.
  Node& add(Node child) {
    if (child.height >= deepest_syntax) throw Fault("the template nests deeper than the limit of {}", deepest_syntax);
    height = std::max(height, child.height + 1);
    children.push_back(std::move(child));
    return *this;
  }
};

/// A template's block. After a Fault, `line` says where it is.
Node parse(std::string_view source, int& line);

}  // namespace troupe::detail::jinja
