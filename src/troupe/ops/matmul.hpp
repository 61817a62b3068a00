#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// [..., m, k] times [..., k, n], with the leading dimensions broadcast. Both are f32 or both bf16; sums are in f32.
/// A vector counts as one row of a, or one column of b, which the result then lacks. If b is one matrix, a bias[n] may
/// be added on the way.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias = {});

/// x[..., in] times the transpose of weight[out, in], plus bias[out] if there is one, in the dtype of x.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace troupe
