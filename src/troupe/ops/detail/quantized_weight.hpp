#pragma once

// A quantized parameter looks to a model's code like any other tensor. `linear`, `matmul` and `embedding` know it for
// what it is and use its codes, so only other ops have it dequantized.

#include "troupe/graph/detail/op.hpp"
#include "troupe/ops/quantization.hpp"

namespace troupe::detail {

/// Passes on the dequantized weight.
struct QuantizedWeight final : ViewOp {
  QuantizedTensor weight;

  explicit QuantizedWeight(QuantizedTensor weight) : weight(std::move(weight)) {}
  std::string name() const override { return "quantized_weight"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
};

Tensor as_weight(const QuantizedTensor& weight);

/// x[..., k] times matrix[k, n], plus any bias, as an int8 product. Undefined unless the matrix is a weight that allows
/// one, or several side by side, perhaps cast and transposed.
Tensor times_quantized_weight(const Tensor& x, const Tensor& matrix, const Tensor& bias);

}  // namespace troupe::detail
