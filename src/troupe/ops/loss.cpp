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

std::array<Tensor, 2> detail::classify(const Tensor& logits, const Tensor& targets, std::int64_t classes) {
  const auto outputs =
      apply(std::make_shared<CrossEntropy>(classes), {logits, targets}, {{DType::f32, targets.shape()}, logits.type()});
  return {outputs[0], outputs[1]};
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  detail::expect(is_floating(logits.dtype()) && !is_floating(targets.dtype()) && logits.rank() >= 1 &&
                     logits.size(-1) > 0 && targets.shape() == Shape(logits.shape().begin(), logits.shape().end() - 1),
                 "cross_entropy", "floating-point logits[..., classes] and integer targets[...]", {logits, targets});
  const Tensor rows = reshape(logits, {targets.size(), logits.size(-1)});
  return reshape(detail::classify(rows, cast(flatten(targets), DType::i32), logits.size(-1))[0], targets.shape());
}

}  // namespace troupe
