#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// y = relu(normalised x * weight + bias + residual), with statistics over the rows of x[..., channels].
///
/// Inputs: x, f32 weight, f32 bias, and the residual if there is one.
/// Outputs: y; f32 `saved`[2, channels] with the mean and 1 / sqrt(variance + eps); the mean; the unbiased variance;
/// and, with a residual, room for a bit an element, where a back end may note whether y is positive.
struct BatchNorm final : Op {
  float eps;
  bool residual = false;
  bool relu = false;

  explicit BatchNorm(float eps) : eps(eps) {}
  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  int required_outputs(int /*outputs*/) const override { return 4; }
};

/// Inputs: y's gradient, x, weight, bias, `saved`; and, if the forward op had a residual, y, its bits, and
/// perhaps a second term of y's gradient.
/// Outputs: the gradients of x, weight and bias; and that of the residual.
struct BatchNormGradient final : Op {
  bool residual = false;  ///< Only with `relu`.
  bool relu = false;

  std::string name() const override;
  bool may_overwrite(int input, int output) const override { return input == 0 && output == (residual ? 3 : 0); }
};

}  // namespace troupe::detail
