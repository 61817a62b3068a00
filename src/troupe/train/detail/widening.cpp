#include "troupe/train/detail/widening.hpp"

#include <utility>

#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/embedding.hpp"

namespace troupe::detail {
namespace {

std::shared_ptr<const Op> with_input_in_bf16(Elementwise op, int input) {
  for (Term& term : op.terms) {
    if (term.function == Function::input && term.arguments[0] == input) term.dtype = DType::bf16;
  }
  return std::make_shared<Elementwise>(std::move(op));
}

/// Copies all from the operand's first element to its last, so that it keeps the strides that its reader has accepted.
Operand append_widened(Program& program, const Operand& narrow) {
  View view = narrow.view;
  std::int64_t extent = 1;
  for (int d = 0; d < view.rank(); ++d) extent += (view.shape[d] - 1) * view.strides[d];
  const Operand wide = program.temporary({DType::f32, {extent}});
  const View source{.dtype = DType::bf16, .shape = {extent}, .strides = {1}, .offset = view.offset};
  program.instructions.push_back({Elementwise::copy(DType::bf16), {{narrow.value, source}}, {wide}});
  view.dtype = DType::f32;
  view.offset = 0;
  return {wide.value, view};
}

}  // namespace

void read_from_bf16(Program& program, int slot) {
  const auto is_concerned = [&](const Operand& operand) {
    const Value& value = program.values[operand.value];
    return value.kind == Value::Kind::slot_before && value.slot == slot && operand.view.dtype == DType::f32 &&
           operand.view.size() > 0;
  };
  for (Instruction& instruction : std::exchange(program.instructions, {})) {
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      Operand& input = instruction.inputs[i];
      if (!is_concerned(input)) continue;
      input.view.dtype = DType::bf16;
      if (const auto* const op = as<Elementwise>(instruction.op)) {
        instruction.op = with_input_in_bf16(*op, i);
      } else if (as<Embedding>(instruction.op) == nullptr) {
        input = append_widened(program, input);
      }
    }
    program.instructions.push_back(std::move(instruction));
  }
}

}  // namespace troupe::detail
