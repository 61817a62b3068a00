#include "troupe/core/error.hpp"
#include "troupe/graph/detail/passes/editor.hpp"
#include "troupe/graph/detail/passes/passes.hpp"
#include "troupe/ops/detail/normalization.hpp"

namespace troupe::detail {
namespace {

Operand shaped_like(const Operand& model, const Operand& operand) {
  return {operand.value, *operand.view.reshaped(model.view.shape)};
}

/// The position of the BatchNorm, not yet fused, whose result only this operand reads.
std::optional<int> plain_source(const Editor& editor, const Operand& operand) {
  const auto source = editor.sole_source(operand);
  const auto* const op = source ? as<BatchNorm>(editor[*source].op) : nullptr;
  return op != nullptr && !op->relu ? source : std::nullopt;
}

/// relu(batch_norm(x)), or relu(batch_norm(x) + residual).
void fuse_forward(Editor& editor, int relu) {
  std::vector<int> positions{relu};
  Operand normalised = editor[relu].inputs[0];
  std::optional<Operand> residual;
  if (const auto add = editor.sole_source(normalised); add && editor.is_flat(*add, Function::add)) {
    const auto& terms = editor[*add].inputs;
    const bool second = plain_source(editor, terms[1]) > plain_source(editor, terms[0]);
    normalised = terms[second ? 1 : 0];
    residual = terms[second ? 0 : 1];
    positions.push_back(*add);
  }
  const auto norm = plain_source(editor, normalised);
  if (!norm) return;
  positions.push_back(*norm);

  Instruction merged = editor[*norm];
  auto op = std::make_shared<BatchNorm>(*as<BatchNorm>(merged.op));
  op->relu = true;
  op->residual = residual.has_value();
  merged.op = std::move(op);
  if (residual) {
    merged.inputs.push_back(shaped_like(merged.inputs[0], *residual));
    merged.outputs.push_back(editor.program().temporary({DType::u8, {(normalised.view.size() + 7) / 8}}));
  }
  merged.outputs[0] = shaped_like(merged.inputs[0], editor[relu].outputs[0]);
  editor.merge(positions, std::move(merged));
}

/// The gradient of a fused op takes in that of its ReLU. Without a residual it can tell from x where y was positive.
void fuse_backward(Editor& editor, int gradient) {
  Instruction merged = editor[gradient];
  const Operand masked = merged.inputs[0];
  const auto mask = editor.writer(masked);
  const auto forward = editor.writer(merged.inputs[4]);
  if (!mask || !forward || !editor.is_flat(*mask, Function::relu_gradient) || !editor.program().whole(masked)) return;
  const auto* const norm = as<BatchNorm>(editor[*forward].op);
  const Operand& y = editor[*forward].outputs[0];
  if (norm == nullptr || !norm->relu || editor[*mask].inputs[1].value != y.value) return;
  if (!norm->residual && editor.readers(masked).size() > 1) return;

  auto op = std::make_shared<BatchNormGradient>();
  op->relu = true;
  op->residual = norm->residual;
  merged.op = std::move(op);
  merged.inputs[0] = shaped_like(y, editor[*mask].inputs[0]);
  std::vector<int> positions{*mask, gradient};
  if (norm->residual) {
    merged.inputs.insert(merged.inputs.end(), {y, editor[*forward].outputs[4]});
    merged.outputs.push_back(shaped_like(y, masked));
    // In a residual network y feeds two branches, whose gradients meet here.
    if (const auto add = editor.sole_source(merged.inputs[0]); add && editor.is_flat(*add, Function::add)) {
      merged.inputs[0] = shaped_like(y, editor[*add].inputs[0]);
      merged.inputs.push_back(shaped_like(y, editor[*add].inputs[1]));
      positions.push_back(*add);
    }
  }
  editor.merge(positions, std::move(merged));
}

/// The one instruction that reads all of this value, if it is a T.
template <class T>
std::optional<int> sole_reader(const Editor& editor, const Operand& operand) {
  const std::vector<int>& readers = editor.readers(operand);
  return readers.size() == 1 && as<T>(editor[readers[0]].op) != nullptr ? std::optional(readers[0]) : std::nullopt;
}

/// max_pool(relu(batch_norm(x))), both ways or not at all. Only the maxima pass a gradient on, so the backward pass
/// takes its sums from them, and each direction goes over x twice and over nothing else of that size.
void fuse_pooling(Editor& editor, int position) {
  const Instruction pool = editor[position];
  const auto source = editor.sole_source(pool.inputs[0]);
  const auto* const norm = source ? as<BatchNorm>(editor[*source].op) : nullptr;
  if (norm == nullptr || !norm->relu || norm->residual || norm->pool) return;
  Instruction forward = editor[*source];
  if (forward.inputs[0].view.shape.back() != pool.inputs[0].view.shape.back()) return;

  std::optional<int> unpool;
  std::optional<int> gradient;
  if (pool.outputs.size() > 1 && !editor.readers(pool.outputs[1]).empty()) {
    unpool = sole_reader<MaxPoolGradient>(editor, pool.outputs[1]);
    gradient = unpool ? sole_reader<BatchNormGradient>(editor, editor[*unpool].outputs[0]) : std::nullopt;
    if (!gradient || editor.sole_source(editor[*gradient].inputs[0]) != unpool) return;
    if (editor.writer(editor[*gradient].inputs[4]) != source || !as<BatchNormGradient>(editor[*gradient].op)->relu)
      return;
  }

  auto op = std::make_shared<BatchNorm>(*norm);
  op->pool = as<MaxPool>(pool.op)->window;
  forward.op = op;
  forward.inputs[0] = shaped_like(pool.inputs[0], forward.inputs[0]);
  forward.outputs[0] = pool.outputs[0];
  const View& pooled = pool.outputs[0].view;
  if (gradient)
    forward.outputs.insert(forward.outputs.end(),
                           {pool.outputs[1], editor.program().temporary({pooled.dtype, pooled.shape})});
  if (!editor.merge({*source, position}, forward) || !gradient) return;

  Instruction backward = editor[*gradient];
  auto backward_op = std::make_shared<BatchNormGradient>(*as<BatchNormGradient>(backward.op));
  backward_op->pool = op->pool;
  backward.op = std::move(backward_op);
  backward.inputs[0] = editor[*unpool].inputs[0];
  backward.inputs[1] = shaped_like(pool.inputs[0], backward.inputs[1]);
  backward.inputs.insert(backward.inputs.end(), {forward.outputs[4], forward.outputs[5]});
  backward.outputs[0] = shaped_like(pool.inputs[0], backward.outputs[0]);
  ensure(editor.merge({*unpool, *gradient}, std::move(backward)).has_value(), "a gradient can stay where it is");
}

}  // namespace

void fuse_batch_norm(Program& program) {
  Editor editor(program);
  for (int position = 0; position < editor.size(); ++position) {
    if (editor.is_flat(position, Function::relu)) fuse_forward(editor, position);
    if (as<BatchNormGradient>(editor[position].op) != nullptr) fuse_backward(editor, position);
  }
  for (int position = 0; position < editor.size(); ++position) {
    if (as<MaxPool>(editor[position].op) != nullptr) fuse_pooling(editor, position);
  }
}

}  // namespace troupe::detail
