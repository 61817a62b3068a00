#pragma once

// The activations that have settings, with PyTorch's defaults. Those that have none are in functions.def.

#include "troupe/graph/tensor.hpp"

namespace troupe {

Tensor relu6(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
Tensor celu(const Tensor& x, double alpha = 1);
Tensor selu(const Tensor& x);
Tensor hardtanh(const Tensor& x, double low = -1, double high = 1);
Tensor hardshrink(const Tensor& x, double lambda = 0.5);
Tensor softshrink(const Tensor& x, double lambda = 0.5);

/// log(1 + exp(beta x)) / beta, and x itself where beta x is above `linear_above`.
Tensor softplus(const Tensor& x, double beta = 1, double linear_above = 20);

/// x where it is above `limit`, else `value`.
Tensor threshold(const Tensor& x, double limit, double value);

/// exp(x), divided by its sum along a dimension; and the logarithm of that. Both are computed in f32.
Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);

}  // namespace troupe
