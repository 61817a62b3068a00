#pragma once

// To a model's code, every parameter is an f32 tensor. A product knows better: it takes a frozen matrix as that is
// kept, and a LoRA adapter as a thin path beside it. So only other ops have the f32 matrix made.

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// Passes on base + scale * left * right. Those three are its other inputs.
struct AdaptedWeight final : ViewOp {
  double scale = 1;
  double dropout = 0;  ///< Of what enters the thin path.

  std::string name() const override { return "adapted_weight"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
  std::vector<Tensor> gradient(const Backward& backward) const override { return {backward.gradients[0]}; }
};

Tensor with_adapter(const Tensor& base, const Tensor& left, const Tensor& right, const AdaptedWeight& settings);

/// The bf16 that an f32 weight is kept as, or else the weight.
Tensor as_kept(const Tensor& weight);

/// x[..., k] times matrix[k, n] as [rows, n], if that is a weight with an adapter, a packed or a narrower one, or
/// several side by side, perhaps cast and transposed. Else an undefined tensor.
Tensor product_with_weights(const Tensor& x, const Tensor& matrix, const Tensor& bias);

}  // namespace troupe::detail
