#include "troupe/data/detail/jinja/interpreter.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "troupe/data/detail/jinja/builtins.hpp"
#include "troupe/data/detail/jinja/operators.hpp"
#include "troupe/data/detail/jinja/printing.hpp"

namespace troupe::detail::jinja {
namespace {

/// The template, each pass of a loop, each call of a macro and each captured block have one; an `if` has none.
struct Scope {
  std::shared_ptr<Scope> outer;
  std::vector<std::pair<std::string_view, Value>> variables;

  Value* find(std::string_view name) {
    spend(variables.size() * (32 + name.size()) / 256);
    const auto found = std::ranges::find(variables, name, &std::pair<std::string_view, Value>::first);
    return found != variables.end() ? &found->second : nullptr;
  }

  void set(std::string_view name, Value value) {
    if (Value* old = find(name)) {
      *old = std::move(value);
    } else {
      variables.emplace_back(name, std::move(value));
    }
  }
};

/// Makes a new scope the current one while it lives.
class InnerScope {
 public:
  InnerScope(std::shared_ptr<Scope>& current, std::shared_ptr<Scope> outer)
      : current_(current), before_(std::exchange(current, std::make_shared<Scope>(Scope{std::move(outer)}))) {}
  explicit InnerScope(std::shared_ptr<Scope>& current) : InnerScope(current, current) {}
  InnerScope(const InnerScope&) = delete;
  InnerScope& operator=(const InnerScope&) = delete;
  ~InnerScope() { current_ = std::move(before_); }

 private:
  std::shared_ptr<Scope>& current_;
  std::shared_ptr<Scope> before_;
};

class Interpreter {
 public:
  Interpreter(const Dict& variables, int& line) : given_(variables), line_(line) {}

  Rendering run(const Node& root) {
    const InnerScope scope(scope_);
    execute(root);
    return std::move(out_);
  }

 private:
  using Kind = Node::Kind;
  enum class Flow { onward, next_pass, out_of_loop };

  Flow execute(const Node& node) {
    const Level level = enter(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& statement : parts) {
          if (const Flow flow = execute(statement); flow != Flow::onward) return flow;
        }
        break;
      case Kind::branches:
        for (std::size_t place = 0; place < parts.size(); place += 2) {
          if (evaluate(parts[place]).truth()) return execute(parts[place + 1]);
        }
        break;
      case Kind::loop:
        return run_loop(node);
      case Kind::jump:
        return node.name == "break" ? Flow::out_of_loop : Flow::next_pass;
      case Kind::assignment:
        assign(parts[0], evaluate(parts[1]));
        break;
      case Kind::macro:
        define(node);
        break;
      case Kind::generation:
        run_generation(parts[0]);
        break;
      default:
        write(evaluate(parts[0]));
    }
    return Flow::onward;
  }

  Level enter(const Node& node) {
    line_ = node.line;
    spend();
    return {depth_, deepest_evaluation};
  }

  void write(const Value& value) {
    if (value.is<Text>()) {
      out_.text += value.text();
    } else {
      out_.text += to_text(value);
    }
  }

  /// Those that pass the loop's condition.
  std::shared_ptr<const List> items_of_loop(const Node& node) {
    auto all = evaluate(node.children[1]).elements();
    const Node& condition = node.children[2];
    if (condition.kind == Kind::constant && condition.value.truth()) return all;
    const InnerScope scope(scope_);
    List kept;
    for (const Value& item : all->items) {
      assign(node.children[0], item);
      if (evaluate(condition).truth()) kept.items.push_back(item);
    }
    return Value(std::move(kept)).elements();
  }

  Flow run_loop(const Node& node) {
    const auto list = items_of_loop(node);
    for (std::size_t index = 0; const Value& item : list->items) {
      const InnerScope scope(scope_);
      assign(node.children[0], item);
      scope_->set("loop", Loop{list, index++});
      const std::size_t begin = out_.text.size();
      const Flow flow = execute(node.children[3]);
      if (item.is<Dict>() && item.dict().mark && out_.text.size() > begin) {
        out_.passes.push_back({*item.dict().mark, {begin, out_.text.size()}});
      }
      if (flow == Flow::out_of_loop) break;
    }
    if (!list->items.empty()) return Flow::onward;
    const InnerScope scope(scope_);
    return execute(node.children[4]);
  }

  void run_generation(const Node& body) {
    const InnerScope scope(scope_);
    const std::size_t begin = out_.text.size();
    const std::size_t earlier = out_.generations.size();
    execute(body);
    out_.generations.resize(earlier);  // It covers those within it.
    out_.generations.push_back({begin, out_.text.size()});
  }

  void assign(const Node& target, const Value& value) {
    spend();
    if (target.kind == Kind::variable) {
      scope_->set(target.name, value);
    } else if (target.kind == Kind::attribute) {
      const Value object = evaluate(target.children[0]);
      if (!object.is<Namespace*>()) throw Fault("only a namespace can be changed, not {}", object.description());
      (*object.get<Namespace*>())->attributes.set(Text(target.name), value);
    } else {
      const auto values = value.elements();
      if (values->items.size() != target.children.size()) {
        throw Fault("{} values cannot be unpacked into {} names", values->items.size(), target.children.size());
      }
      for (std::size_t place = 0; const Node& name : target.children) assign(name, values->items[place++]);
    }
  }

  /// The scope holds the macro, so the macro must not hold the scope.
  void define(const Node& macro) {
    const auto call = [this, &macro, home = std::weak_ptr(scope_)](const Value& /*self*/, const Arguments& arguments) {
      if (home.expired())
        throw Fault("calling `{:.60}` outside the block that defines it is not supported", macro.name);
      const InnerScope scope(scope_, home.lock());
      bind_parameters(std::span(macro.children).first(macro.children.size() - 1), arguments);
      return capture(macro.children.back());
    };
    scope_->set(macro.name, Function{call});
  }

  void bind_parameters(std::span<const Node> parameters, const Arguments& arguments) {
    std::vector<std::string_view> names;
    for (const Node& parameter : parameters) names.emplace_back(parameter.name);
    std::vector<Value> values(names.size());
    arguments.bind_to(names, values);
    for (std::size_t place = 0; place < names.size(); ++place) {
      const bool is_given = place < arguments.positional.size() || !values[place].is<Undefined>();
      scope_->set(names[place], is_given ? values[place] : evaluate(parameters[place].children[0]));
    }
  }

  Value capture(const Node& body) {
    const InnerScope scope(scope_);
    Rendering outer = std::exchange(out_, {});
    execute(body);
    return std::exchange(out_, std::move(outer)).text;
  }

  Value evaluate(const Node& node) {
    const Level level = enter(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::constant:
        return node.value;
      case Kind::variable:
        return look_up(node.name);
      case Kind::negation:
        return !evaluate(parts[0]).truth();
      case Kind::logic: {
        const Value left = evaluate(parts[0]);
        return left.truth() == (node.name == "or") ? left : evaluate(parts[1]);
      }
      case Kind::comparison:
        return holds(parts);
      case Kind::conditional:
        return evaluate(evaluate(parts[1]).truth() ? parts[0] : parts[2]);
      case Kind::capture:
        return capture(parts[0]);
      case Kind::attribute:
        return attribute_of(evaluate(parts[0]), node.name);
      case Kind::call:
      case Kind::filter:
      case Kind::test:
        return call(node);
      default:
        return combine(node);
    }
  }

  /// For the kinds that need the values of all their children.
  Value combine(const Node& node) {
    std::vector<Value> values;
    values.reserve(node.children.size());
    for (const Node& child : node.children) values.push_back(evaluate(child));
    if (node.kind == Kind::arithmetic) {
      // Jinja would escape the other operand as HTML.
      const auto is_safe = [](const Node& child) { return child.kind == Kind::filter && child.name == "safe"; };
      if (node.name == "+" && std::ranges::any_of(node.children, is_safe)) {
        throw Fault("`+` with a string that is marked `safe` is not supported");
      }
      return calculate(node.name, values[0], values[1]);
    }
    if (node.kind == Kind::item) return item_of(values[0], values[1]);
    if (node.kind == Kind::slice) return slice_of(values[0], values[1], values[2], values[3]);
    if (node.kind == Kind::list) return List{std::move(values)};
    if (node.kind == Kind::tuple) return List{std::move(values), List::Kind::tuple};
    Dict dict;
    for (std::size_t place = 0; place < values.size(); place += 2) dict.set(values[place], values[place + 1]);
    return dict;
  }

  bool holds(std::span<const Node> chain) {
    Value left = evaluate(chain[0]);
    for (const Node& link : chain.subspan(1)) {
      Value right = evaluate(link.children[0]);
      if (!compare(link.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value call(const Node& node) {
    const Value subject = evaluate(node.children[0]);
    Arguments arguments;
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.kind == Kind::named) {
        arguments.named.emplace_back(argument.name, evaluate(argument.children[0]));
      } else {
        arguments.positional.push_back(evaluate(argument));
      }
    }
    line_ = node.line;
    if (node.kind == Kind::filter) return apply_filter(node.name, subject, arguments);
    if (node.kind == Kind::test) return apply_test(node.name, subject, arguments);
    if (const auto* function = subject.get<Function>()) return function->call(function->self, arguments);
    const std::string& name = node.children[0].name;
    if (!subject.is<Undefined>() || name.empty()) throw Fault("{} cannot be called", subject.description());
    throw Fault("`{:.60}()` is not defined, or not supported", name);
  }

  Value look_up(std::string_view name) {
    for (Scope* scope = scope_.get(); scope != nullptr; scope = scope->outer.get()) {
      spend();
      if (const Value* found = scope->find(name)) return *found;
    }
    if (const Value* found = given_.find(name)) return *found;
    if (const Builtin function = find_function(name)) return Function{function};
    if (name != "namespace") return Undefined{name};
    return Function{[this](const Value& /*self*/, const Arguments& arguments) {
      return Value(&namespaces_.emplace_back(Namespace{dict_from(arguments)}));
    }};
  }

  const Dict& given_;
  int& line_;
  int depth_ = 0;
  std::shared_ptr<Scope> scope_;
  std::deque<Namespace> namespaces_;
  Rendering out_;
};

}  // namespace

Rendering interpret(const Node& root, const Dict& variables, int& line) {
  return Interpreter(variables, line).run(root);
}

}  // namespace troupe::detail::jinja
