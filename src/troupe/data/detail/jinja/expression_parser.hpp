#pragma once

#include <initializer_list>

#include "troupe/data/detail/jinja/lexer.hpp"
#include "troupe/data/detail/jinja/syntax.hpp"

namespace troupe::detail::jinja {

/// Reads tokens, and expressions by recursive descent with Jinja's precedence.
class ExpressionParser {
 public:
  /// `line` follows the next token, so that it is right after a Fault.
  ExpressionParser(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) {}

  using Kind = Node::Kind;
  using Words = std::initializer_list<std::string_view>;

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& advance();

  /// Whether a token is one of these names or signs.
  bool sees(Words words, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void fail_expecting(std::string_view what) const;

  Level descend() { return {depth_, deepest_syntax}; }

  template <std::same_as<Node>... Children>
  Node make(Kind kind, std::string name = {}, Children... children) const {
    Node node{.kind = kind, .line = line_, .name = std::move(name)};
    (node.add(std::move(children)), ...);
    if (!node.children.empty()) node.line = node.children.front().line;
    return node;
  }

  Node constant(Value value) const { return {.kind = Kind::constant, .line = line_, .value = std::move(value)}; }

  /// What `item` reads, or a tuple if there are commas.
  Node one_or_more(Node (ExpressionParser::*item)());

  Node expression();
  Node disjunction();  ///< An expression without `if`.
  Node primary();

  /// `operand` with the filter whose name comes next.
  Node filtered(Node operand);

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(std::size_t precedence);
  Node signed_operand();
  Node with_postfixes(Node operand);
  Node with_filters(Node operand);
  Node tested(Node operand);
  Node subscripted(Node object);
  Node number();
  Node collection(Kind kind, std::string_view close);
  Node with_arguments(Node call);

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int& line_;
  int depth_ = 0;
};

}  // namespace troupe::detail::jinja
