#pragma once

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct AttentionOptions {
  bool causal = false;          ///< The last query sees all keys, and each one before it a key fewer.
  Tensor lengths;               ///< If given, integer [batch]: the keys from there on are padding.
  double dropout = 0;           ///< Of the attention weights.
  std::optional<double> scale;  ///< 1 / sqrt(width) unless given.
  double cap = 0;               ///< Unless 0, each scaled score s becomes cap * tanh(s / cap).

  /// In place of `lengths`, integer [batch, queries, 2]: a query sees only the keys from its first number up to, not
  /// including, its second, and has to see one. That gives sliding windows, and documents that share a row.
  Tensor spans;
};

/// softmax(q k^T * scale) v for q[batch, heads, queries, width] and k, v[batch, groups, keys, width], without ever
/// holding all the scores. Each group serves heads / groups neighbouring heads, and a width is at most 256. A query
/// that sees no key gives zeros.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

/// Rotary positions for x[..., heads, positions, width], counted from `first`: element i and element i + width / 2 turn
/// together by the angle position / theta^(2i / width).
Tensor rotary(const Tensor& x, std::int64_t first = 0, double theta = 10000);

/// The same for x[batch, heads, positions, width] by any angles, given as their f32 cos and sin[batch or 1, positions,
/// pairs]. Element i turns with element i + pairs, and those from 2 * pairs on stay as they are.
Tensor rotary(const Tensor& x, const Tensor& cos, const Tensor& sin);

}  // namespace troupe
