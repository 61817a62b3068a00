#include "troupe/ops/loss.hpp"

#include <array>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/activation.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/ctc.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/loss.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace {

using detail::expect;

/// Both in f32. Shapes that merely broadcast are nearly always a mistake.
std::array<Tensor, 2> paired(std::string_view op, const Tensor& x, const Tensor& target) {
  expect(is_floating(x.dtype()) && x.shape() == target.shape(), op, "a floating-point tensor and a target of its shape",
         {x, target});
  return {cast(x, DType::f32), cast(target, DType::f32)};
}

Tensor difference(std::string_view op, const Tensor& x, const Tensor& target) {
  const auto [a, b] = paired(op, x, target);
  return a - b;
}

}  // namespace

std::vector<Tensor> detail::CrossEntropy::gradient(const Backward& backward) const {
  if (backward.gradients[1].defined()) return Op::gradient(backward);
  const Tensor& g = backward.gradients[0];
  return {is_all_ones(g) ? backward.outputs[1] : backward.outputs[1] * reshape(g, {g.size(), 1})};
}

std::vector<Tensor> detail::classify(const Tensor& logits, const Tensor& targets, std::int64_t classes, bool scaled) {
  std::vector<TensorType> types{{DType::f32, targets.shape()}, logits.type()};
  if (scaled) types.push_back(types.front());
  return apply(std::make_shared<CrossEntropy>(classes), {logits, targets}, std::move(types));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  expect(is_floating(logits.dtype()) && !is_floating(targets.dtype()) && logits.rank() >= 1 && logits.size(-1) > 0 &&
             targets.shape() == Shape(logits.shape().begin(), logits.shape().end() - 1),
         "cross_entropy", "floating-point logits[..., classes] and integer targets[...]", {logits, targets});
  const Tensor rows = reshape(logits, {targets.size(), logits.size(-1)});
  return reshape(detail::classify(rows, cast(flatten(targets), DType::i32), logits.size(-1))[0], targets.shape());
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options) {
  const auto& [weight, ignore_index, smoothing] = options;
  expect(smoothing >= 0 && smoothing <= 1, "cross_entropy", "label smoothing from 0 to 1");
  const Tensor kept = ignore_index ? where(targets == *ignore_index, -1, detail::widened(targets)) : targets;
  Tensor losses = cross_entropy(logits, kept);
  if (weight.defined()) {
    expect(weight.shape() == Shape{logits.size(-1)}, "cross_entropy", "logits[..., classes] and weight[classes]",
           {logits, weight});
    losses = losses * reshape(index_select(weight, 0, flatten(clamp_min(kept, 0))), kept.shape());
  }
  if (smoothing == 0) return losses;
  const Tensor log_probs = log_softmax(cast(logits, DType::f32), -1);
  const Tensor even = -mean(weight.defined() ? log_probs * weight : log_probs, {-1});
  return where(kept < 0, 0, ((1 - smoothing) * losses) + (smoothing * even));
}

Tensor mse_loss(const Tensor& x, const Tensor& target) { return square(difference("mse_loss", x, target)); }

Tensor l1_loss(const Tensor& x, const Tensor& target) { return abs(difference("l1_loss", x, target)); }

Tensor huber_loss(const Tensor& x, const Tensor& target, double delta) {
  expect(delta > 0, "huber_loss", "a positive delta");
  const Tensor error = difference("huber_loss", x, target);
  const Tensor slope = clamp(error, -delta, delta);
  return with_gradient(slope * (error - (slope / 2)), {error, slope},
                       [](const Gradient& at) { return std::vector{at.gradient * at.inputs[1]}; });
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target) {
  const auto [p, t] = paired("binary_cross_entropy", probabilities, target);
  const auto rule = [](const Gradient& at) {
    const Tensor& p = at.inputs[0];
    return std::vector{at.gradient * (p - at.inputs[1]) / clamp_min(p * (1 - p), 1e-12), -at.gradient * logit(p)};
  };
  return with_gradient(((t - 1) * clamp_min(log1p(-p), -100)) - (t * clamp_min(log(p), -100)), {p, t}, rule);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& pos_weight) {
  const auto [x, t] = paired("binary_cross_entropy_with_logits", logits, target);
  const Tensor positive = pos_weight.defined() ? t * expand(pos_weight, t.shape()) : t;
  return ((t - 1) * log_sigmoid(-x)) - (positive * log_sigmoid(x));
}

Tensor kl_div(const Tensor& log_probs, const Tensor& target, bool log_target) {
  const auto [x, t] = paired("kl_div", log_probs, target);
  return log_target ? exp(t) * (t - x) : t * (log(where(t == 0, 1, t)) - x);
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  expect(is_floating(log_probs.dtype()) && log_probs.rank() == 3 && !is_floating(targets.dtype()) &&
             targets.rank() == 2 && targets.size(0) == log_probs.size(1),
         "ctc_loss", "floating-point log_probs[steps, batch, classes] and integer targets[batch, width]",
         {log_probs, targets});
  const std::int64_t steps = log_probs.size(0);
  const std::int64_t batch = log_probs.size(1);
  expect(options.blank >= 0 && options.blank < log_probs.size(2), "ctc_loss", "the blank among the classes",
         {log_probs});
  std::vector inputs{cast(log_probs, DType::f32), cast(targets, DType::i32)};
  for (const Tensor& lengths : {input_lengths, target_lengths}) {
    expect(!is_floating(lengths.dtype()) && lengths.shape() == Shape{batch}, "ctc_loss",
           "targets[batch, width] and integer lengths[batch]", {targets, lengths});
    inputs.push_back(cast(lengths, DType::i32));
  }

  const detail::CtcProblem problem{detail::lines_of(log_probs, 1), targets.size(1), options.blank,
                                   options.zero_infinity};
  const auto outputs =
      detail::for_each({"ctc_paths", detail::CtcPaths{problem}, {batch, 2, 1, 32 * steps * problem.states()}}, inputs,
                       {{DType::f32, {batch}}, {DType::u8, {batch, 2, steps, problem.states(), sizeof(double)}}});
  inputs.push_back(outputs[1]);
  const Tensor slopes =
      for_each("ctc_slopes", detail::CtcSlopes{problem}, {steps, batch, 1, log_probs.size(2) + (16 * problem.states())},
               inputs, inputs[0].type());
  return with_gradient(outputs[0], {inputs[0], slopes},
                       [](const Gradient& at) { return std::vector{unsqueeze(at.gradient, 1) * at.inputs[1]}; });
}

}  // namespace troupe
