#pragma once

#include <algorithm>

#include "troupe/core/range.hpp"
#include "troupe/ops/detail/random.hpp"

namespace troupe::detail {

struct AttentionSettings {
  /// What the op's input of limits holds: nothing, lengths[batch], or spans[batch, queries, 2].
  enum class Limits : std::uint8_t { none, lengths, spans };

  bool causal = false;
  Limits limits = Limits::none;
  float scale = 1;
  float cap = 0;
  float dropout = 0;
  RandomStream random;

  constexpr bool padded() const { return limits == Limits::lengths; }

  /// The keys that a query sees, of which there may be none.
  constexpr Range visible(std::int64_t sample, std::int64_t query, std::int64_t queries, std::int64_t keys,
                          const std::int32_t* given) const {
    Range seen{0, causal ? query + 1 + keys - queries : keys};
    if (limits == Limits::lengths) seen.end = std::min<std::int64_t>(seen.end, given[sample]);
    if (limits == Limits::spans) {
      const std::int32_t* const span = given + (2 * ((sample * queries) + query));
      seen = {std::max<std::int64_t>(0, span[0]), std::min<std::int64_t>(seen.end, span[1])};
    }
    return seen.begin < seen.end ? seen : Range{0, 0};
  }
};

/// Both directions take q, k and v as [batch, positions, heads, width], with any aligned strides but for the last. So
/// they read a packed projection where it lies, and write its gradient likewise.
///
/// Their last two inputs are the i32 limits and the RandomCounters. Where the settings have no use for one, q stands in
/// for it.
struct AttentionOp : Op {
  AttentionSettings settings;

  explicit AttentionOp(const AttentionSettings& settings) : settings(settings) {}
  bool reads(const View& view) const override;
  bool writes(const View& view) const override { return reads(view); }

  /// The flops of one product of queries with keys. Causality counts, and limits, which are data, do not.
  double flops_of_scores(const View& q, const View& k) const {
    const double hidden = settings.causal ? static_cast<double>(q.shape[1] - 1) / 2 : 0;
    return 2 * static_cast<double>(q.size()) * (static_cast<double>(k.shape[1]) - hidden);
  }
};

/// q, k, v give the result, shaped like q, and f32 [batch, heads, queries] with the logarithm of each softmax's
/// divisor.
struct Attention final : AttentionOp {
  using AttentionOp::AttentionOp;
  std::string name() const override { return "attention"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
  double flops(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    return 2 * flops_of_scores(inputs[0], inputs[1]);
  }
};

/// q, k, v, the result, the logarithms and the result's gradient give the gradients of q, k and v.
struct AttentionGradient final : AttentionOp {
  using AttentionOp::AttentionOp;
  std::string name() const override { return "attention_gradient"; }
  double flops(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    return 4 * flops_of_scores(inputs[0], inputs[1]);  // Without the scores that it computes again, as is the custom.
  }
};

}  // namespace troupe::detail
