#include "troupe/ops/normalization.hpp"

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/normalization.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

void expect_channels(const Tensor& x, const std::vector<Tensor>& per_channel) {
  expect(is_floating(x.dtype()) && x.rank() >= 2, "batch_norm", "floating-point x[batch, channels, ...]", {x});
  for (const Tensor& values : per_channel) {
    expect(values.shape() == Shape{x.size(1)}, "batch_norm", "x[batch, channels, ...] and a value a channel",
           {x, values});
  }
}

Tensor row_norm(bool centred, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  RowNorm op;
  op.centred = centred;
  op.eps = static_cast<float>(eps);
  expect(is_floating(x.dtype()) && x.rank() >= 1 && weight.shape() == Shape{x.size(-1)}, op.name(),
         "floating-point x[..., width] and weight[width]", {x, weight});
  expect(!bias.defined() || bias.shape() == weight.shape(), op.name(), "a bias like the weight", {weight, bias});
  if (!RowNorm::takes(x.size(-1)) || x.size() == 0) {
    Tensor wide = cast(x, DType::f32);
    if (centred) wide = wide - mean(wide, {-1}, true);
    wide = wide * rsqrt(mean(square(wide), {-1}, true) + eps) * weight;
    return cast(bias.defined() ? wide + bias : wide, x.dtype());
  }
  std::vector inputs{reshape(x, {-1, x.size(-1)}), cast(weight, DType::f32)};
  if (bias.defined()) inputs.push_back(cast(bias, DType::f32));
  return reshape(
      apply(std::make_shared<RowNorm>(op), inputs, {inputs[0].type(), {DType::f32, {inputs[0].size(0), 2}}})[0],
      x.shape());
}

std::string fused_name(std::string name, bool residual, bool relu) {
  return name.append(residual ? "+add" : "").append(relu ? "+relu" : "");
}

}  // namespace

std::string BatchNorm::name() const { return fused_name("batch_norm", residual, relu) + (pool ? "+max_pool" : ""); }

std::string BatchNormGradient::name() const {
  return fused_name("batch_norm_gradient", residual, relu) + (pool ? "+max_pool" : "");
}

std::vector<Tensor> BatchNorm::gradient(const Backward& backward) const {
  const auto& inputs = backward.inputs;
  if (!backward.gradients[0].defined()) return {};
  return apply(std::make_shared<BatchNormGradient>(),
               {backward.gradients[0], inputs[0], inputs[1], inputs[2], backward.outputs[1]},
               {inputs[0].type(), inputs[1].type(), inputs[2].type()});
}

std::vector<Tensor> RowNorm::gradient(const Backward& backward) const {
  const auto& inputs = backward.inputs;
  const auto op = std::make_shared<RowNormGradient>();
  op->centred = centred;
  auto gradients = apply(op, {backward.gradients[0], inputs[0], inputs[1], backward.outputs[1]},
                         {inputs[0].type(), inputs[1].type(), inputs[1].type()});
  gradients.resize(inputs.size());
  return gradients;
}

}  // namespace detail

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  return detail::row_norm(true, x, weight, bias, eps);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  return detail::row_norm(false, x, weight, {}, eps);
}

BatchNormResult batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  detail::expect_channels(x, {weight, bias});
  detail::expect(x.size() > 0, "batch_norm", "a batch that is not empty", {x});
  const Tensor rows = detail::channels_last(x);
  const TensorType statistic{DType::f32, {x.size(1)}};
  const auto outputs =
      detail::apply(std::make_shared<detail::BatchNorm>(eps), {rows, cast(weight, DType::f32), cast(bias, DType::f32)},
                    {rows.type(), {DType::f32, {2, x.size(1)}}, statistic, statistic});
  return {detail::channels_first(outputs[0]), outputs[2], outputs[3]};
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double eps) {
  detail::expect_channels(x, {weight, bias, mean, variance});
  const Tensor scale = weight * rsqrt(variance + eps);
  return detail::channels_first(cast(((detail::channels_last(x) - mean) * scale) + bias, x.dtype()));
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  detail::expect(is_floating(x.dtype()) && x.rank() >= 2 && groups >= 1 && x.size(1) % groups == 0, "group_norm",
                 "floating-point x[batch, channels, ...] with " + std::to_string(groups) + " equal groups of channels",
                 {x});
  const auto per_channel = [&](const Tensor& values) {
    detail::expect(values.shape() == Shape{x.size(1)}, "group_norm", "x[batch, channels, ...] and a value a channel",
                   {x, values});
    Shape shape(x.rank() - 1, 1);
    shape.front() = x.size(1);
    return reshape(values, shape);
  };
  const std::int64_t width = element_count(std::span(x.shape()).subspan(1)) / groups;
  const Tensor rows = reshape(x, {x.size(0) * groups, width});
  Tensor y = reshape(layer_norm(rows, ones({width}, {x.device(), DType::f32}), {}, eps), x.shape());
  if (weight.defined()) y = y * per_channel(weight);
  return cast(bias.defined() ? y + per_channel(bias) : y, x.dtype());
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  detail::expect(is_floating(x.dtype()) && x.rank() >= 3, "instance_norm",
                 "floating-point x[batch, channels, ...] with a spatial dimension", {x});
  return group_norm(x, x.size(1), weight, bias, eps);
}

}  // namespace troupe
