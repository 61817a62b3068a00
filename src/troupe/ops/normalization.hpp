#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct BatchNormResult {
  Tensor output;
  Tensor mean;      ///< Of each channel, in f32. No gradient flows through it.
  Tensor variance;  ///< Likewise; the unbiased estimate, which running statistics follow.
};

/// Normalises each channel of x[batch, channels, ...] by its own statistics, then scales it by `weight` and adds
/// `bias`.
BatchNormResult batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps = 1e-5);

/// The same with given statistics, as in evaluation.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double eps = 1e-5);

/// Gives each row of x[..., width] the mean 0 and the variance 1, then scales it by weight[width] and adds bias[width],
/// if there is one.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, double eps = 1e-5);

/// Divides each row of x[..., width] by the root of its mean square, then scales it by weight[width].
Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps = 1e-5);

/// Normalises each group of neighbouring channels in each sample of x[batch, channels, ...], then applies
/// weight[channels] and bias[channels], if there are any.
Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

/// The same, with a group for each channel.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);

}  // namespace troupe
