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

/// Passes on a product that was taken in integers. Its second input is the same product in floats, which is never
/// computed, and gives the gradient.
struct InIntegers final : ViewOp {
  std::string name() const override { return "in_integers"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
  std::vector<Tensor> gradient(const Backward& backward) const override { return {{}, backward.gradients[0]}; }
};

/// A product of two matrices, taken in integers if the second is a weight that allows that, or several side by side,
/// perhaps cast and transposed.
Tensor in_integers_if_quantized(const Tensor& product);

}  // namespace troupe::detail
