// The shapes of generation, for which a GPU has kernels of its own. Each is held to the same op in f32.

#include "tests/library/fixtures.hpp"
#include "troupe/train/detail/executor.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::testing {
namespace {

class FewRows : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    manual_seed(1);
  }

  static Tensor drawn(const Shape& shape) { return Tensor(randn(shape, {device(), DType::bf16}).read(), device()); }
  static Tensor wide(const Tensor& x) { return cast(x, DType::f32); }

  /// Widened only after it is computed, so that no kernel takes the cast in.
  static HostTensor settled(const Tensor& x) { return wide(Tensor(x.read())).read(); }

  const PlannedWith options_{{.poison = true}};
};

TEST_P(FewRows, AreMultipliedWithWeightsOfAnySizeWithABiasOrAnAddend) {
  for (const Shape& sizes : {Shape{1, 8, 1}, {1, 2048, 256}, {3, 40, 19}, {8, 4104, 264}, {5, 1000, 67}, {9, 96, 8}}) {
    SCOPED_TRACE(to_string(sizes));
    const auto [rows, in, out] = std::tuple(sizes[0], sizes[1], sizes[2]);
    const Tensor x = slice(drawn({rows, in + 16}), 1, 8, in + 8);
    const Tensor weight = drawn({out, in});
    const Tensor bias = drawn({out}) * std::sqrt(in);
    const Tensor addend = drawn({rows, out}) * std::sqrt(in);
    const Tensor product = linear(wide(x), wide(weight));
    EXPECT_TRUE(close_to(wide(linear(x, weight)).read(), product.read(), 0x1p-8));
    EXPECT_TRUE(close_to(settled(linear(x, weight)), product.read(), 0x1p-8));
    EXPECT_TRUE(
        close_to(settled(addend + linear(x, weight, bias)), (product + wide(bias) + wide(addend)).read(), 0x1p-6));
  }
}

// In generation a product starts before the kernels ahead of it have ended.
TEST_P(FewRows, WaitForWeightsThatTheirPlanComputes) {
  detail::Executor executor(detail::make_backend(device(), {.small_kernels = true}));
  const Tensor x = drawn({2, 2048});
  const Tensor weight = drawn({256, 2048});
  const HostTensor expected = linear(wide(x), -wide(weight)).read();
  const detail::Memory memory = executor.zeroed(expected.type().bytes());
  const detail::Trace trace;
  const Tensor place = detail::placeholder(detail::slot::results, 0, expected.type(), device());
  const auto plan = executor.plan(detail::optimize(std::vector<detail::Assignment>{{place, wide(linear(x, -weight))}}));
  plan->replay(executor.slots({{detail::slot::results, memory.get()}}), plan->whole());
  HostTensor result(expected.type());
  executor.backend().download(result.bytes(), memory.get());
  EXPECT_TRUE(close_to(result, expected, 0x1p-8));
}

TEST_P(FewRows, AttendToTheirSpansOfACache) {
  struct Case {
    std::int64_t batch, heads, groups, queries, keys, width;
    double cap = 0;
  };
  for (const Case& c : {Case{3, 8, 2, 1, 2500, 64}, Case{3, 20, 1, 1, 100, 8}, Case{2, 3, 3, 1, 9, 80, 1.5},
                        Case{2, 6, 2, 37, 300, 128}, Case{3, 2, 1, 5, 70, 256, 1.5}, Case{9, 8, 8, 130, 140, 16}}) {
    SCOPED_TRACE(c.keys);
    std::vector<std::int32_t> spans;  // The first sample sees nearly all, the second a window, and the third nothing.
    for (int i = 0; i < c.batch * c.queries; ++i) {
      const int kind = i / c.queries % 3;
      const int end = c.keys - c.queries + (i % c.queries) + 1;
      spans.insert(spans.end(), {kind == 0 ? 0 : kind == 1 ? end - 45 : end, end - kind});
    }
    const AttentionOptions options{.cap = c.cap, .spans = Tensor(spans, {c.batch, c.queries, 2}, device())};
    const Tensor q = drawn({c.batch, c.heads, c.queries, c.width});
    const Tensor k = transpose(drawn({c.batch, c.keys, c.groups, c.width}), 1, 2);
    const Tensor v = transpose(drawn({c.batch, c.keys, c.groups, c.width}), 1, 2);
    EXPECT_TRUE(
        close_to(settled(attention(q, k, v, options)), attention(wide(q), wide(k), wide(v), options).read(), 0x1p-5));
  }
}

TEST_P(FewRows, AsLongAsAVocabularyHaveTheirFirstLargestFound) {
  std::vector<float> values(std::size_t{2} * 20001);
  values[777] = values[19000] = values.back() = 1;
  EXPECT_THAT(argmax(Tensor(values, {2, 20001}, device()), 1).to_vector<int>(), ::testing::ElementsAre(777, 20000));
}

TROUPE_ON_EVERY_DEVICE(FewRows);

}  // namespace
}  // namespace troupe::testing
