#include <algorithm>
#include <functional>

#include "troupe/graph/detail/passes/editor.hpp"
#include "troupe/graph/detail/passes/passes.hpp"

namespace troupe::detail {
namespace {

/// Puts an elementwise instruction together from others of the same shape. It loads and computes nothing twice.
class Chain {
 public:
  void append(const Instruction& instruction) {
    const auto& op = *as<Elementwise>(instruction.op);
    std::vector<int> renamed;
    for (Term term : op.terms) {
      if (term.function == Function::input) {
        renamed.push_back(load(instruction.inputs[term.arguments[0]]));
        continue;
      }
      for (int i = 0; i < arity(term.function); ++i) term.arguments[i] = renamed[term.arguments[i]];
      renamed.push_back(index_of(terms_, term));
    }
    for (std::size_t i = 0; i < op.results.size(); ++i) {
      computed_.emplace_back(instruction.outputs[i], renamed[op.results[i]]);
    }
  }

  /// Says that an operand holds this constant, so that it need not be loaded.
  void assume(const Operand& operand, const Term& constant) {
    assumed_.emplace_back(operand, index_of(terms_, constant));
  }

  /// The instruction that writes those of the results that `wanted` picks.
  Instruction finish(const std::function<bool(const Operand&)>& wanted) const {
    Instruction instruction{.inputs = inputs_};
    auto op = std::make_shared<Elementwise>();
    op->terms = terms_;
    for (const auto& [output, term] : computed_) {
      if (!wanted(output)) continue;
      instruction.outputs.push_back(output);
      op->results.push_back(term);
    }
    instruction.op = std::move(op);
    return instruction;
  }

 private:
  template <class T>
  static int index_of(std::vector<T>& items, const T& item) {
    const auto index = std::ranges::find(items, item) - items.begin();
    if (index == std::ssize(items)) items.push_back(item);
    return static_cast<int>(index);
  }

  int load(const Operand& operand) {
    for (const auto& [known, term] : assumed_) {
      if (known.value == operand.value) return term;
    }
    for (const auto& [known, term] : computed_) {
      if (known.value == operand.value) return term;
    }
    return index_of(
        terms_, {.function = Function::input, .dtype = operand.view.dtype, .arguments = {index_of(inputs_, operand)}});
  }

  std::vector<Term> terms_;
  std::vector<Operand> inputs_;
  std::vector<std::pair<Operand, int>> computed_;
  std::vector<std::pair<Operand, int>> assumed_;
};

const Shape& shape_of(const Instruction& instruction) { return instruction.outputs.front().view.shape; }

std::optional<Instruction> reshaped(Instruction instruction, const Shape& shape) {
  for (auto* operands : {&instruction.inputs, &instruction.outputs}) {
    for (Operand& operand : *operands) {
      const auto view = operand.view.reshaped(shape);
      if (!view) return std::nullopt;
      operand.view = *view;
    }
  }
  return instruction;
}

void inline_constants(Editor& editor, int position) {
  Chain chain;
  bool found = false;
  for (const Operand& input : editor[position].inputs) {
    const auto writer = editor.writer(input);
    const auto* const op = writer ? as<Elementwise>(editor[*writer].op) : nullptr;
    if (op == nullptr || op->function != Function::constant) continue;
    chain.assume(input, op->terms.front());
    found = true;
  }
  if (!found) return;
  chain.append(editor[position]);
  editor.merge({position}, chain.finish([](const Operand&) { return true; }));
}

/// Joins two instructions if the later reads the earlier's results only element for element, or not at all.
std::optional<int> fuse(Editor& editor, int earlier, int later) {
  if (as<Elementwise>(editor[earlier].op) == nullptr) return std::nullopt;
  if (element_count(shape_of(editor[earlier])) != element_count(shape_of(editor[later]))) return std::nullopt;
  for (const Operand& input : editor[later].inputs) {
    if (editor.writer(input) == earlier && !editor.program().whole(input)) return std::nullopt;
  }
  for (const Shape& shape : {shape_of(editor[later]), shape_of(editor[earlier])}) {
    const auto first = reshaped(editor[earlier], shape);
    const auto second = reshaped(editor[later], shape);
    if (!first || !second) continue;

    Chain chain;
    chain.append(*first);
    chain.append(*second);
    Instruction merged = chain.finish([&](const Operand& output) {
      return std::ranges::any_of(editor.readers(output), [&](int reader) { return reader != later; });
    });
    const bool fits = merged.inputs.size() + merged.outputs.size() <= Elementwise::max_operands &&
                      as<Elementwise>(merged.op)->terms.size() <= Elementwise::max_terms;
    return fits ? editor.merge({earlier, later}, std::move(merged)) : std::nullopt;
  }
  return std::nullopt;
}

/// The instructions that this one might join, nearest first: the writers of its inputs, and the instruction before it
/// if that shares an input with it or both are scalars.
std::vector<int> partners(const Editor& editor, int position) {
  std::vector<int> found;
  int previous = position - 1;
  while (previous >= 0 && !editor[previous].op) --previous;
  if (previous >= 0 && element_count(shape_of(editor[position])) == 1) found.push_back(previous);
  for (const Operand& input : editor[position].inputs) {
    if (const auto writer = editor.writer(input)) found.push_back(*writer);
    if (previous >= 0 && std::ranges::count(editor[previous].inputs, input) > 0) found.push_back(previous);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

}  // namespace

void fuse_elementwise(Program& program) {
  {
    Editor editor(program);
    for (int position = 0; position < editor.size(); ++position) {
      if (as<Elementwise>(editor[position].op) != nullptr) inline_constants(editor, position);
    }
  }
  // Last to first, so that a chain of the backward pass is whole, and tied to its gradient, before it meets the forward
  // pass. Otherwise its first links would be drawn forward, and their results kept in memory all the while.
  // The second sweep finds the chains that the first has made neighbours.
  for (int sweep = 0; sweep < 2; ++sweep) {
    Editor editor(program);
    for (int position = editor.size() - 1; position >= 0; --position) {
      for (bool grew = true; grew && as<Elementwise>(editor[position].op) != nullptr;) {
        grew = std::ranges::any_of(partners(editor, position),
                                   [&](int partner) { return fuse(editor, partner, position).has_value(); });
      }
    }
  }
}

}  // namespace troupe::detail
