#pragma once

// Making quantized tensors, and computing with them.

#include <optional>

#include "troupe/ops/quantized_tensor.hpp"

namespace troupe {

/// Which elements share a scale.
struct Scaling {
  std::optional<int> channel;
  Shape block;

  static Scaling per_tensor() { return {}; }

  /// One scale for each index of a dimension.
  static Scaling per_channel(int dim) { return {.channel = dim}; }

  /// A block's size along each of the last dimensions, which it divides evenly. Along the others it is 1.
  static Scaling per_block(Shape block) { return {.block = std::move(block)}; }
};

/// With scales that map each block's largest magnitude to the largest code. A block with an infinity or a NaN becomes
/// NaN.
QuantizedTensor quantize(const Tensor& x, CodeType type, const Scaling& scaling = {});

/// With given positive scales, of x's rank or a scalar. Halves go to the even code, and what is out of range to the
/// largest. As an integer, NaN becomes 0.
QuantizedTensor quantize(const Tensor& x, CodeType type, const Tensor& scales);

Tensor dequantize(const QuantizedTensor& x, DType dtype = DType::f32);

/// x quantized and dequantized, in its dtype. Its gradient passes straight through, but for where given scales have
/// clipped it. The scales get none.
Tensor fake_quantize(const Tensor& x, CodeType type, const Scaling& scaling = {});
Tensor fake_quantize(const Tensor& x, CodeType type, const Tensor& scales);

// These move codes and scales, and round nothing. Where an op cuts across blocks, its result has smaller ones, down to
// a scale for each element.

QuantizedTensor reshape(const QuantizedTensor& x, Shape shape);
QuantizedTensor permute(const QuantizedTensor& x, const std::vector<int>& order);
QuantizedTensor transpose(const QuantizedTensor& x, int a, int b);
QuantizedTensor flip(const QuantizedTensor& x, const std::vector<int>& dims);

struct QuantizedPicked {
  QuantizedTensor values;
  Tensor indices;
};

QuantizedPicked max(const QuantizedTensor& x, int dim, bool keep_dim = false);
QuantizedPicked min(const QuantizedTensor& x, int dim, bool keep_dim = false);
QuantizedPicked sort(const QuantizedTensor& x, int dim = -1, bool descending = false);
Tensor argmax(const QuantizedTensor& x, int dim);
Tensor argmin(const QuantizedTensor& x, int dim);
Tensor argsort(const QuantizedTensor& x, int dim = -1, bool descending = false);

/// a[..., k] times b[k, n], in f32. If both are int8 and no scale varies along k, the codes are multiplied and added
/// exactly, as integers. Otherwise both are dequantized first.
Tensor matmul(const QuantizedTensor& a, const QuantizedTensor& b);

/// As for a Tensor, in x's dtype. An int8 weight with a scale for the tensor, each row or each column is multiplied as
/// integers, with each row of x rounded to 14 bits. Any other is dequantized first.
Tensor linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias = {});

/// As for a Tensor. It dequantizes only the rows that it picks, if those are whole bytes.
Tensor embedding(const Tensor& indices, const QuantizedTensor& weight);

}  // namespace troupe
