// The statements of a template.

#include <algorithm>
#include <utility>

#include "troupe/data/detail/jinja/expression_parser.hpp"

namespace troupe::detail::jinja {
namespace {

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Up to the name of a tag among `ends`, whose last closes the block; without any, up to the end of the template.
  Node block(Words ends) {
    const Level level = descend();
    Node statements = make(Kind::block);
    while (peek().kind != Token::Kind::end) {
      if (peek().kind == Token::Kind::text) {
        statements.add(make(Kind::output, {}, constant(Text(peek().spelling))));
        advance();
      } else if (accept("{{")) {
        statements.add(make(Kind::output, {}, one_or_more(&ExpressionParser::expression)));
        expect("}}");
      } else {
        expect("{%");
        if (sees(ends)) return statements;
        statements.add(statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) fail_expecting(fmt::format("`{}`", ends.end()[-1]));
    return statements;
  }

 private:
  Node statement() {
    if (accept("if")) return branches();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("filter")) return make(Kind::output, {}, captured("endfilter", true));
    if (accept("generation")) return make(Kind::generation, {}, closed_body("endgeneration"));
    if (sees({"break", "continue"})) {
      if (!in_loop_) throw Fault("`{}` is not directly within a loop", peek().spelling);
      return make(Kind::jump, expect_name());
    }
    const std::string name = expect_name();
    if (name.starts_with("end") || name == "else" || name == "elif") throw Fault("unexpected `{:.60}`", name);
    throw Fault("the tag `{:.60}` is not supported", name);
  }

  /// The end of an opening tag, and the block that follows.
  Node body(Words ends) {
    accept(":");
    expect("%}");
    return block(ends);
  }

  /// One that `break` and `continue` cannot leave.
  Node closed_body(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node statements = body({end});
    in_loop_ = was_in_loop;
    expect(end);
    return statements;
  }

  Node branches() {
    Node node = make(Kind::branches);
    do {
      node.add(one_or_more(&ExpressionParser::disjunction));
      node.add(body({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("else")) node.add(constant(true)).add(body({"endif"}));
    expect("endif");
    return node;
  }

  Node loop() {
    Node node = make(Kind::loop, {}, target());
    expect("in");
    node.add(one_or_more(&ExpressionParser::disjunction));
    node.add(accept("if") ? expression() : constant(true));
    if (sees({"recursive"})) throw Fault("a `recursive` loop is not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.add(body({"else", "endfor"}));
    in_loop_ = was_in_loop;
    node.add(accept("else") ? body({"endfor"}) : make(Kind::block));
    expect("endfor");
    return node;
  }

  static bool is_target(const Node& node) {
    return node.kind == Kind::variable || (node.kind == Kind::tuple && std::ranges::all_of(node.children, is_target));
  }

  Node target() {
    Node names = one_or_more(&ExpressionParser::primary);
    if (!is_target(names)) throw Fault("only a name can be assigned to");
    return names;
  }

  Node assignment() {
    Node left = target();
    if (accept(".")) left = make(Kind::attribute, expect_name(), std::move(left));
    Node value = accept("=") ? one_or_more(&ExpressionParser::expression) : captured("endset", accept("|"));
    return make(Kind::assignment, {}, std::move(left), std::move(value));
  }

  /// The text of a block as a value, through the filters that its opening tag names.
  Node captured(std::string_view end, bool has_filter) {
    std::vector<Node> filters;
    for (; has_filter; has_filter = accept("|")) filters.push_back(filtered(constant({})));
    Node value = make(Kind::capture, {}, closed_body(end));
    for (Node& filter : filters) {
      Node applied = make(Kind::filter, filter.name, std::move(value));
      for (std::size_t place = 1; place < filter.children.size(); ++place)
        applied.add(std::move(filter.children[place]));
      value = std::move(applied);
    }
    return value;
  }

  Node macro() {
    Node node = make(Kind::macro, expect_name());
    expect("(");
    while (!accept(")")) {
      std::string name = expect_name();
      node.add(make(Kind::named, std::move(name), accept("=") ? expression() : constant({})));
      if (!sees({")"})) expect(",");
    }
    node.add(closed_body("endmacro"));
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, int& line) {
  std::vector<Token> tokens = lex(source, line);
  line = tokens.front().line;
  return StatementParser(std::move(tokens), line).block({});
}

}  // namespace troupe::detail::jinja
