// Spans and capped scores, against the formula written with plain ops.

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class AttentionSpans : public OnDevice {
 protected:
  static constexpr std::int64_t length = 136;

  /// Documents of 1 to 70 tokens, which differ between the two rows.
  static Tensor documents() {
    std::vector<std::int32_t> spans;
    for (const std::vector<int>& starts : {std::vector{0, 1, 20, 90}, std::vector{0, 67, 131}}) {
      for (int i = 0; i < length; ++i) spans.insert(spans.end(), {*--std::ranges::upper_bound(starts, i), i + 1});
    }
    return {spans, {2, length, 2}, device()};
  }

  static Tensor by_formula(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& spans, double cap) {
    const Tensor scores = matmul(q, transpose(k, 2, 3)) / 4;
    const Tensor keys = arange(length, {device(), DType::i32});
    const auto limits = split(unsqueeze(spans, 1), {1, 1}, 3);
    return matmul(
        softmax(where(keys >= limits[0] && keys < limits[1], cap > 0 ? cap * tanh(scores / cap) : scores, -INFINITY),
                3),
        v);
  }

  static void check(DType dtype, double cap, double tolerance) {
    manual_seed(1);
    const auto draw = [&](std::int64_t heads) {
      return detach(cast(randn({2, heads, length, 16}, {device(), dtype}), DType::f32));
    };
    const std::vector inputs{draw(2), draw(1), draw(1)};
    const Tensor probe = draw(2);
    const Tensor expected = by_formula(inputs[0], inputs[1], inputs[2], documents(), cap);
    const Tensor actual = cast(attention(cast(inputs[0], dtype), cast(inputs[1], dtype), cast(inputs[2], dtype),
                                         {.causal = true, .cap = cap, .spans = documents()}),
                               DType::f32);
    EXPECT_TRUE(close_to(actual.read(), expected.read(), tolerance));
    const std::vector<Tensor> ours = gradients(sum(actual * probe), inputs);
    const std::vector<Tensor> theirs = gradients(sum(expected * probe), inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      EXPECT_TRUE(close_to(ours[i].read(), theirs[i].read(), tolerance)) << i;
  }
};

TEST_P(AttentionSpans, FollowTheFormulaBothWays) {
  const PlannedWith options({.poison = true});
  for (const double cap : {0.0, 1.5}) {
    check(DType::f32, cap, 2e-5);
    check(DType::bf16, cap, 0x1p-5);
  }
}

TROUPE_ON_EVERY_DEVICE(AttentionSpans);

}  // namespace
}  // namespace troupe::testing
