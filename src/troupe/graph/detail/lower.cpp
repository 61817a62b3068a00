#include <algorithm>
#include <unordered_map>
#include <utility>

#include "troupe/core/error.hpp"
#include "troupe/graph/detail/program.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/shaping.hpp"

namespace troupe::detail {
namespace {

class Lowering {
 public:
  explicit Lowering(const ComputeCopies& compute_copies) : compute_copies_(compute_copies) {}

  Program run(std::span<const Assignment> assignments) && {
    std::vector<Tensor> roots;
    for (const Assignment& assignment : assignments) roots.push_back(assignment.value);
    for (const auto& node : ancestors(roots, true)) operands_[node.get()] = lower(*node);

    std::vector<Instruction> stores;
    for (const auto& [destination, value] : assignments) {
      ensure(destination.type() == value.type(), "a value has the type of its destination");
      Operand source = operand(value);
      if (program_.values[source.value].kind == Value::Kind::slot_before) source = copy(source);
      stores.push_back({std::make_shared<Store>(), {source}, {slot(node_of(destination), Value::Kind::slot_after)}});
    }
    std::ranges::move(stores, std::back_inserter(program_.instructions));
    program_.sweep();
    return std::move(program_);
  }

 private:
  Operand operand(const Tensor& tensor) {
    if (const Memory& memory = value_of(tensor)) {
      program_.values.push_back({.kind = Value::Kind::constant, .constant = memory});
      return {static_cast<int>(program_.values.size()) - 1, View::dense(tensor.type())};
    }
    return operands_.at(&node_of(tensor))[output_of(tensor)];
  }

  int slot_value(int slot, Value::Kind kind) {
    const auto [found, fresh] = slots_.emplace(std::pair(slot, kind), program_.values.size());
    if (fresh) program_.values.push_back({.kind = kind, .slot = slot});
    return found->second;
  }

  Operand slot(const Node& node, Value::Kind kind) {
    const auto* const placeholder = as<Placeholder>(node.op);
    ensure(placeholder != nullptr, "only a placeholder is assigned to");
    View view = View::dense(node.types.front());
    view.offset = placeholder->offset;
    return {slot_value(placeholder->slot, kind), view};
  }

  /// A contiguous copy, made once however many ops need it.
  Operand copy(const Operand& source) {
    auto& made = copies_[source.value];
    const auto found = std::ranges::find(made, source.view, &std::pair<View, Operand>::first);
    if (found != made.end()) return found->second;
    const Operand result = program_.temporary(source.view.type());
    program_.instructions.push_back({Elementwise::copy(source.view.dtype), {source}, {result}});
    made.emplace_back(source.view, result);
    return result;
  }

  std::vector<Operand> lower(const Node& node) {
    if (as<Placeholder>(node.op) != nullptr) return {slot(node, Value::Kind::slot_before)};
    std::vector<Operand> inputs;
    inputs.reserve(node.inputs.size());
    for (const Tensor& input : node.inputs) inputs.push_back(operand(input));
    if (const auto* const op = as<ViewOp>(node.op)) return lower_views(*op, inputs.front(), node.types.size());
    if (const auto* const op = as<Elementwise>(node.op)) return {lower_elementwise(node, *op, std::move(inputs))};
    if (const auto* const op = as<Concat>(node.op); op != nullptr && op->dim == 0 && lie_in_a_row(inputs)) {
      View all = View::dense(node.types.front());
      all.offset = inputs.front().view.offset;
      return {{inputs.front().value, all}};
    }

    for (Operand& input : inputs) {
      if (!node.op->reads(input.view)) input = copy(input);
    }
    std::vector<Operand> outputs;
    outputs.reserve(node.types.size());
    for (const TensorType& type : node.types) outputs.push_back(program_.temporary(type));
    program_.instructions.push_back({node.op, std::move(inputs), outputs});
    return outputs;
  }

  /// Whether each begins, in one slot, where the one before it ends.
  bool lie_in_a_row(std::span<const Operand> parts) const {
    const Operand& first = parts.front();
    for (std::int64_t end = first.view.offset; const auto& [value, view] : parts) {
      if (value != first.value || view.dtype != first.view.dtype || !view.contiguous()) return false;
      if (std::exchange(end, view.offset + view.size()) != view.offset) return false;
    }
    return program_.values[first.value].kind == Value::Kind::slot_before;
  }

  /// What a tensor was widened from, if it is a placeholder in bf16 or a view of one.
  std::optional<Operand> before_widening(const Tensor& tensor) {
    const auto* const op = made_by<Elementwise>(tensor);
    if (op == nullptr || op->function != Function::cast || value_of(tensor)) return std::nullopt;
    const Operand source = operand(node_of(tensor).inputs.front());
    const bool is_slot = program_.values[source.value].kind == Value::Kind::slot_before;
    return is_slot && source.view.dtype == DType::bf16 && tensor.dtype() == DType::f32 ? std::optional(source)
                                                                                       : std::nullopt;
  }

  std::vector<Operand> lower_views(const ViewOp& op, Operand input, std::size_t count) {
    if (!op.view(input.view, 0)) input = copy(input);
    std::vector<Operand> outputs;
    for (int i = 0; std::cmp_less(i, count); ++i) outputs.push_back({input.value, *op.view(input.view, i)});
    return outputs;
  }

  /// The result is laid out like the first input that is not a broadcast. That is how channels stay last from one
  /// convolution to the next, whatever lies between them.
  Operand lower_elementwise(const Node& node, const Elementwise& op, std::vector<Operand> inputs) {
    const TensorType& type = node.types.front();
    if (op.function == Function::cast && type.dtype == DType::bf16) {
      if (const auto rounded = compute_copy(inputs.front())) return *rounded;
      if (const auto narrow = before_widening(node.inputs.front())) return *narrow;
    }
    const auto leader = std::ranges::find_if(inputs, [](const Operand& input) { return !broadcasts(input.view); });
    const std::vector<int> order = (leader == inputs.end() ? View::dense(type) : leader->view).memory_order();
    for (Operand& input : inputs) input.view = input.view.permuted(order);
    const Operand output = program_.temporary(View::dense(type).permuted(order).type());
    program_.instructions.push_back({node.op, std::move(inputs), {output}});
    return {output.value, output.view.permuted(inverse(order))};
  }

  static bool broadcasts(const View& view) {
    for (int d = 0; d < view.rank(); ++d) {
      if (view.strides[d] == 0 && view.shape[d] > 1) return true;
    }
    return false;
  }

  std::optional<Operand> compute_copy(Operand operand) {
    const Value& value = program_.values[operand.value];
    const auto found = compute_copies_.find(value.slot);
    if (value.kind != Value::Kind::slot_before || found == compute_copies_.end()) return std::nullopt;
    operand.value = slot_value(found->second, Value::Kind::slot_before);
    operand.view.dtype = DType::bf16;
    return operand;
  }

  const ComputeCopies& compute_copies_;
  Program program_;
  std::unordered_map<const Node*, std::vector<Operand>> operands_;
  std::map<std::pair<int, Value::Kind>, int> slots_;
  std::unordered_map<int, std::vector<std::pair<View, Operand>>> copies_;
};

}  // namespace

Program lower(std::span<const Assignment> assignments, const ComputeCopies& compute_copies) {
  return Lowering(compute_copies).run(assignments);
}

}  // namespace troupe::detail
