#pragma once

#include <algorithm>

#include "troupe/ops/detail/random.hpp"

namespace troupe::detail {

struct AttentionSettings {
  bool causal = false;
  bool padded = false;
  float scale = 1;
  float dropout = 0;
  RandomStream random;

  /// How many of the first keys a query sees, given its sample's length.
  constexpr std::int64_t visible(std::int64_t query, std::int64_t queries, std::int64_t keys,
                                 std::int64_t length) const {
    const std::int64_t limit = causal ? query + 1 + keys - queries : keys;
    return std::max<std::int64_t>(0, padded ? std::min(limit, length) : limit);
  }
};

/// Both directions take q, k and v as [batch, positions, heads, width], with any aligned strides but for the last. So
/// they read a packed projection where it lies, and write its gradient likewise.
///
/// Their last two inputs are the i32 lengths[batch] and the RandomCounters. Where the settings have no use for one, q
/// stands in for it.
struct AttentionOp : Op {
  AttentionSettings settings;

  explicit AttentionOp(const AttentionSettings& settings) : settings(settings) {}
  bool reads(const View& view) const override;
  bool writes(const View& view) const override { return reads(view); }
};

/// q, k, v give the result, shaped like q, and f32 [batch, heads, queries] with the logarithm of each softmax's
/// divisor.
struct Attention final : AttentionOp {
  using AttentionOp::AttentionOp;
  std::string name() const override { return "attention"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

/// q, k, v, the result, the logarithms and the result's gradient give the gradients of q, k and v.
struct AttentionGradient final : AttentionOp {
  using AttentionOp::AttentionOp;
  std::string name() const override { return "attention_gradient"; }
};

}  // namespace troupe::detail
