#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct ConvolutionOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;  ///< Zeros on each side.
};

/// Convolves x[batch, in, height, width] with weight[out, in, height, width] and adds bias[out], if there is one, in
/// the dtype of x.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const ConvolutionOptions& options = {});

}  // namespace troupe
