#include "troupe/graph/detail/passes/editor.hpp"
#include "troupe/graph/detail/passes/passes.hpp"

namespace troupe::detail {
namespace {

/// A contiguous operand under the shape in which `instruction` writes its first output.
Operand shaped_for(const Instruction& instruction, const Operand& operand) {
  return {operand.value, *operand.view.reshaped(instruction.outputs.front().view.shape)};
}

void fuse_widening(Editor& editor, int position) {
  const Instruction& cast = editor[position];
  const auto* const op = as<Elementwise>(cast.op);
  if (op == nullptr || op->function != Function::cast) return;
  if (cast.inputs.front().view.dtype != DType::bf16 || cast.outputs.front().view.dtype != DType::f32) return;
  const auto source = editor.sole_source(cast.inputs.front());
  if (!source || !editor[*source].op->may_widen()) return;

  Instruction merged = editor[*source];
  merged.outputs.front() = shaped_for(merged, cast.outputs.front());
  editor.merge({*source, position}, std::move(merged));
}

void fuse_addend(Editor& editor, int position) {
  if (!editor.is_flat(position, Function::add)) return;
  const Instruction add = editor[position];
  // The term that is computed last takes the other in, so that neither has to wait for the other.
  const int last = editor.writer(add.inputs[0]) < editor.writer(add.inputs[1]) ? 1 : 0;
  const auto source = editor.sole_source(add.inputs[last]);
  if (!source) return;

  Instruction merged = editor[*source];
  merged.op = merged.op->with_addend();
  if (!merged.op) return;
  merged.inputs.push_back(shaped_for(merged, add.inputs[1 - last]));
  merged.outputs.front() = shaped_for(merged, add.outputs.front());
  editor.merge({*source, position}, std::move(merged));
}

}  // namespace

void fuse_epilogues(Program& program) {
  Editor editor(program);
  for (int position = 0; position < editor.size(); ++position) {
    fuse_widening(editor, position);
    fuse_addend(editor, position);
  }
}

}  // namespace troupe::detail
