#include "troupe/ops/loss.hpp"

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {

std::vector<Tensor> detail::CrossEntropy::gradient(const Backward& backward) const {
  if (backward.gradients[1].defined()) return Op::gradient(backward);
  const Tensor& g = backward.gradients[0];
  return {is_all_ones(g) ? backward.outputs[1] : backward.outputs[1] * reshape(g, {g.size(), 1})};
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  detail::expect(is_floating(logits.dtype()) && !is_floating(targets.dtype()) && logits.rank() >= 1 &&
                     logits.size(-1) > 0 && targets.shape() == Shape(logits.shape().begin(), logits.shape().end() - 1),
                 "cross_entropy", "floating-point logits[..., classes] and integer targets[...]", {logits, targets});
  const Tensor rows = reshape(logits, {targets.size(), logits.size(-1)});
  const auto outputs =
      detail::apply(std::make_shared<detail::CrossEntropy>(logits.size(-1)), {rows, cast(flatten(targets), DType::i32)},
                    {{DType::f32, {targets.size()}}, rows.type()});
  return reshape(outputs[0], targets.shape());
}

}  // namespace troupe
