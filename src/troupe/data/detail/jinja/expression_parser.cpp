#include "troupe/data/detail/jinja/expression_parser.hpp"

#include <algorithm>
#include <charconv>
#include <map>

namespace troupe::detail::jinja {

const Token& ExpressionParser::advance() {
  const Token& token = peek();
  ++next_;
  line_ = peek().line;
  return token;
}

bool ExpressionParser::sees(Words words, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::sign) &&
         std::ranges::find(words, token.spelling) != words.end();
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees({word})) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("`{}`", word));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != Token::Kind::name) fail_expecting("a name");
  return advance().spelling;
}

void ExpressionParser::fail_expecting(std::string_view what) const {
  if (peek().kind == Token::Kind::end) throw Fault("expected {}, but the template ends", what);
  throw Fault("expected {}, not `{:.60}`", what, peek().spelling);
}

Node ExpressionParser::one_or_more(Node (ExpressionParser::*item)()) {
  Node first = (this->*item)();
  if (!sees({","})) return first;
  Node tuple = make(Kind::tuple, {}, std::move(first));
  while (accept(",") && !sees({")", "%}", "}}", "in", "="})) tuple.add((this->*item)());
  return tuple;
}

Node ExpressionParser::expression() {
  const Level level = descend();
  Node value = disjunction();
  while (accept("if")) {
    value = make(Kind::conditional, {}, std::move(value), disjunction());
    value.add(accept("else") ? expression() : constant({}));
  }
  return value;
}

Node ExpressionParser::disjunction() {
  Node left = conjunction();
  while (accept("or")) left = make(Kind::logic, "or", std::move(left), conjunction());
  return left;
}

Node ExpressionParser::conjunction() {
  Node left = negation();
  while (accept("and")) left = make(Kind::logic, "and", std::move(left), negation());
  return left;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level = descend();
  return make(Kind::negation, {}, negation());
}

Node ExpressionParser::comparison() {
  const auto sees_sign = [&] {
    return sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1));
  };
  Node first = arithmetic(0);
  if (!sees_sign()) return first;
  Node chain = make(Kind::comparison, {}, std::move(first));
  while (sees_sign()) {
    std::string sign = accept("not") ? "not " : "";
    sign += advance().spelling;
    chain.add(make(Kind::named, std::move(sign), arithmetic(0)));
  }
  return chain;
}

Node ExpressionParser::arithmetic(std::size_t precedence) {
  static const std::map<std::string_view, std::size_t> precedences{{"+", 0}, {"-", 0},  {"~", 1}, {"*", 2},
                                                                   {"/", 2}, {"//", 2}, {"%", 2}, {"**", 3}};
  Node left = with_filters(signed_operand());
  while (peek().kind == Token::Kind::sign) {
    const auto found = precedences.find(peek().spelling);
    if (found == precedences.end() || found->second < precedence) break;
    advance();
    left = make(Kind::arithmetic, std::string(found->first), std::move(left), arithmetic(found->second + 1));
  }
  return left;
}

Node ExpressionParser::signed_operand() {
  if (!sees({"-", "+"})) return with_postfixes(primary());
  const Level level = descend();
  std::string sign = advance().spelling;
  return make(Kind::arithmetic, std::move(sign), constant(0), signed_operand());
}

Node ExpressionParser::primary() {
  if (peek().kind == Token::Kind::integer || peek().kind == Token::Kind::real) return number();
  if (peek().kind == Token::Kind::string) {
    Node joined = constant({});
    Text text;
    while (peek().kind == Token::Kind::string) text += advance().spelling;
    joined.value = std::move(text);
    return joined;
  }
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(None{});
  if (accept("[")) return collection(Kind::list, "]");
  if (accept("{")) return collection(Kind::dict, "}");
  if (accept("(")) {
    Node inner = sees({")"}) ? make(Kind::tuple) : one_or_more(&ExpressionParser::expression);
    expect(")");
    return inner;
  }
  if (peek().kind != Token::Kind::name) fail_expecting("a value");
  Node variable = make(Kind::variable, peek().spelling);
  advance();
  return variable;
}

Node ExpressionParser::number() {
  const auto read = [&](auto parsed) {
    const std::string_view digits = peek().spelling;
    if (std::from_chars(digits.begin(), digits.end(), parsed).ec != std::errc()) {
      throw Fault("the number {:.60} does not fit in 64 bits", digits);
    }
    return constant(parsed);
  };
  Node node = peek().kind == Token::Kind::integer ? read(std::int64_t{0}) : read(0.0);
  advance();
  return node;
}

Node ExpressionParser::collection(Kind kind, std::string_view close) {
  Node node = make(kind);
  while (!accept(close)) {
    node.add(expression());
    if (kind == Kind::dict) {
      expect(":");
      node.add(expression());
    }
    if (!sees({close})) expect(",");
  }
  return node;
}

Node ExpressionParser::with_postfixes(Node operand) {
  while (true) {
    if (accept(".")) {
      operand = peek().kind == Token::Kind::integer ? make(Kind::item, {}, std::move(operand), number())
                                                    : make(Kind::attribute, expect_name(), std::move(operand));
    } else if (accept("[")) {
      operand = subscripted(std::move(operand));
    } else if (sees({"("})) {
      operand = with_arguments(make(Kind::call, {}, std::move(operand)));
    } else {
      return operand;
    }
  }
}

Node ExpressionParser::subscripted(Node object) {
  const auto bound = [&] { return sees({":", "]"}) ? constant(None{}) : expression(); };
  Node node = make(Kind::item, {}, std::move(object), sees({":"}) ? constant(None{}) : expression());
  if (accept(":")) {
    node.kind = Kind::slice;
    node.add(bound());
    node.add(accept(":") ? bound() : constant(None{}));
  }
  expect("]");
  return node;
}

Node ExpressionParser::with_filters(Node operand) {
  while (sees({"|", "is"})) {
    operand = advance().spelling == "|" ? filtered(std::move(operand)) : tested(std::move(operand));
  }
  return operand;
}

Node ExpressionParser::filtered(Node operand) {
  return with_arguments(make(Kind::filter, expect_name(), std::move(operand)));
}

Node ExpressionParser::tested(Node operand) {
  const bool is_negated = accept("not");
  Node test = make(Kind::test, expect_name(), std::move(operand));
  if (sees({"("})) {
    test = with_arguments(std::move(test));
  } else if (peek().kind == Token::Kind::sign ? sees({"[", "{"}) : !sees({"and", "or", "else"})) {
    test.add(with_postfixes(primary()));  // As in `n is divisibleby 3`.
  }
  if (is_negated) return make(Kind::negation, {}, std::move(test));
  return test;
}

/// If there are any.
Node ExpressionParser::with_arguments(Node call) {
  if (!accept("(")) return call;
  while (!accept(")")) {
    if (sees({"*", "**"})) throw Fault("`{}` before an argument is not supported", peek().spelling);
    if (peek().kind == Token::Kind::name && sees({"="}, 1)) {
      std::string name = expect_name();
      expect("=");
      call.add(make(Kind::named, std::move(name), expression()));
    } else {
      call.add(expression());
    }
    if (!sees({")"})) expect(",");
  }
  return call;
}

}  // namespace troupe::detail::jinja
