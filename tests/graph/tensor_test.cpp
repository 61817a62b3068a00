#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Tensors : public OnDevice {};

TEST_P(Tensors, MoveBetweenDevicesWithTheirValues) {
  const Tensor moved = Tensor(std::vector{1.F, 2.F, 3.F}, {3}).to(device());
  EXPECT_EQ(moved.device(), device());
  EXPECT_THAT((moved * 2).to(Device::cpu()).to_vector(), ElementsAre(2, 4, 6));
}

TEST_P(Tensors, TakeTheDefaultDtypesOfTheirDevice) {
  Device narrow = device();
  narrow.default_float = DType::bf16;
  narrow.default_int = DType::u8;
  EXPECT_EQ(ones({2}, {narrow}).dtype(), DType::bf16);
  EXPECT_EQ((arange(3, {narrow}) / 2).dtype(), DType::bf16);
  EXPECT_THAT((arange(3, {narrow}) + 255).to_vector<int>(), ElementsAre(255, 0, 1));
}

TEST_P(Tensors, RoundToTheNearestEvenBf16) {
  const Tensor x(std::vector{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-8F + 0x1p-16F}, {3}, device());
  EXPECT_THAT(cast(x, DType::bf16).to_vector(), ElementsAre(1, 1 + 0x1p-6F, 1 + 0x1p-7F));
}

TEST_P(Tensors, MayBeEmpty) {
  const Tensor none = zeros({0, 3}, {device()});
  EXPECT_THAT(exp(none).to_vector(), IsEmpty());
  EXPECT_THAT(sum(none, {0}).to_vector(), ElementsAre(0, 0, 0));
  EXPECT_THAT(matmul(transpose(none, 0, 1), none).to_vector(), Each(0));
  EXPECT_THAT(concat({none, ones({1, 3}, {device()})}, 0).to_vector(), ElementsAre(1, 1, 1));
}

// In PyTorch each of these keeps the empty batch, and gives its weights a gradient of zeros.
TEST_P(Tensors, AnEmptyBatchPassesThroughLayersAndLossesBothWays) {
  const Tensor x = zeros({0, 4}, {device()});
  const Tensor classes = zeros({0}, {device(), DType::i32});
  const Tensor row = ones({4}, {device()});
  const Tensor square = expand(row, {4, 4});
  const Tensor heads = reshape(x * row, {0, 1, 2, 4});
  const std::map<std::string, Tensor> results{
      {"gelu", gelu(x * row)},
      {"linear", linear(x, square, row)},
      {"layer_norm", layer_norm(x, row, row)},
      {"rms_norm", rms_norm(x, row)},
      {"group_norm", group_norm(x, 2, row, row)},
      {"batch_norm", batch_norm(x, row, row, row, row)},
      {"softmax", softmax(x * row, 1)},
      {"embedding", embedding(classes, square)},
      {"attention", attention(heads, heads, heads)},
      {"max_pool2d", max_pool2d(heads, 2)},
      {"cross_entropy", cross_entropy(x * row, classes)},
      {"huber_loss", huber_loss(x * row, x)},
      {"binary_cross_entropy_with_logits", binary_cross_entropy_with_logits(x * row, x)},
  };
  for (const auto& [name, y] : results) {
    SCOPED_TRACE(name);
    EXPECT_EQ(y.size(0), 0);
    EXPECT_THAT(y.to_vector(), IsEmpty());
    EXPECT_THAT(gradients(sum(y), {row})[0].to_vector(), ElementsAre(0, 0, 0, 0));
  }
  for (const Tensor& y : {prod(x * row), logsumexp(x * row, {0}), matmul(transpose(x, 0, 1), x * row)})
    EXPECT_THAT(gradients(sum(y), {row})[0].to_vector(), ElementsAre(0, 0, 0, 0));
}

TEST_P(Tensors, SumAMillionElementsWithoutDrift) {
  EXPECT_NEAR(sum(full({1 << 20}, 0.1, {device()})).item() / (0.1 * (1 << 20)), 1, 1e-5);
}

TEST_P(Tensors, HaveGradientsAlsoAfterTheyWereRead) {
  const Tensor x(std::vector{1.F, 2.F}, {2}, device());
  const Tensor unused = ones({2}, {device()});
  const Tensor loss = sum(x * x * detach(x));
  EXPECT_EQ(loss.item(), 9);
  const auto found = gradients(loss, {x, unused});
  EXPECT_THAT(found[0].to_vector(), ElementsAre(2, 8));
  EXPECT_FALSE(found[1].defined());
}

TEST_P(Tensors, DrawRandomNumbersFromTheSeed) {
  constexpr int count = 40000;  // Bounds below are five standard errors.
  const auto draw = [&](std::uint64_t seed) {
    manual_seed(seed);
    return std::array{rand({count}, {device()}), randn({count}, {device()}), dropout(ones({count}, {device()}), 0.25)};
  };
  const auto [uniform, normal, dropped] = draw(1);
  EXPECT_NEAR(mean(uniform).item(), 0.5, 0.0073);
  EXPECT_NEAR(mean(normal).item(), 0, 0.025);
  EXPECT_NEAR(mean(square(normal)).item(), 1, 0.036);
  EXPECT_NEAR(sum(dropped == 0).item() / count, 0.25, 0.011);
  EXPECT_NEAR(mean(dropped).item(), 1, 0.015);
  EXPECT_EQ(draw(1)[0].read(), uniform.read());
  EXPECT_NE(draw(2)[0].read(), uniform.read());
}

// The references are too small to fill a kernel's widest tiles, or more than one block of a long sequence.
TEST_P(Tensors, WideAndLongAttentionFollowsItsFormula) {
  for (const auto [positions, width] : {std::pair<std::int64_t, std::int64_t>(101, 104), {301, 64}}) {
    manual_seed(0);
    const std::vector<Tensor> x = unbind(randn({4, 1, 2, positions, width}, {device()}));
    const std::vector<Tensor> inputs(x.begin(), x.begin() + 3);
    const Tensor places = arange(positions, {device()});
    const Tensor scores = matmul(x[0], transpose(x[1], 2, 3)) / std::sqrt(width);
    const Tensor formula = matmul(softmax(where(unsqueeze(places, 1) >= places, scores, -1e30), 3), x[2]);
    const Tensor fused = attention(x[0], x[1], x[2], {.causal = true});
    EXPECT_TRUE(close_to(fused.read(), formula.read(), 1e-5));
    const std::vector<Tensor> expected = gradients(sum(formula * x[3]), inputs);
    for (std::size_t i = 0; const Tensor& gradient : gradients(sum(fused * x[3]), inputs))
      EXPECT_TRUE(close_to(gradient.read(), expected[i++].read(), 1e-5));
  }
}

// With v the identity, the result is the weights after dropout, and v's gradient has to be their transpose times g.
TEST_P(Tensors, AttentionDropsTheSameWeightsInBothDirections) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    manual_seed(0);
    const Shape shape{2, 2, 64, 64};
    const Tensor places = arange(64, {device()});
    const Tensor v = cast(expand(reshape(places, {64, 1}) == places, shape), dtype);
    const Tensor q = zeros(shape, {device(), dtype});
    const Tensor g = randn(shape, {device(), dtype});
    const Tensor weights = attention(q, q, v, {.dropout = 0.25});
    EXPECT_TRUE(close_to(cast(gradients(sum(weights * g), {v})[0], DType::f32).read(),
                         cast(matmul(transpose(weights, 2, 3), g), DType::f32).read(), 0x1p-6));
    EXPECT_NEAR(sum(weights == 0).item() / weights.size(), 0.25, 0.017);  // Five standard errors.
    EXPECT_NEAR(mean(cast(weights, DType::f32)).item() * 64, 1, 0.03);
    EXPECT_NE(attention(q, q, v, {.dropout = 0.25}).read(), weights.read());
  }
}

TEST_P(Tensors, GiveNaNForATargetBeyondTheClasses) {
  const auto losses =
      cross_entropy(zeros({2, 4}, {device()}), Tensor(std::vector{4, 1 << 30}, {2}, device())).to_vector();
  EXPECT_THAT(losses, Each(::testing::IsNan()));
}

TROUPE_ON_EVERY_DEVICE(Tensors);

TEST(Graph, ALongChainIsDestroyedWithoutRecursion) {
  Tensor x = ones({1});
  const std::weak_ptr<detail::Node> first = detail::TensorAccess::node(x);
  for (int i = 0; i < 200000; ++i) x = -x;
  x = {};
  EXPECT_TRUE(first.expired());
}

TEST(Graph, ALongChainIsCheckpointedWithoutRecursion) {
  const Tensor x = ones({1});
  const Tensor y = checkpoint([&] {
    Tensor link = x;
    for (int i = 0; i < 100'000; ++i) link = -link;
    return link;
  });
  EXPECT_TRUE(gradients(y, {x})[0].defined());
}

TEST(Graph, ErrorsNameTheOpWhatItExpectedAndWhatItGot) {
  const Tensor a = ones({2, 3});
  EXPECT_THAT([&] { matmul(a, a); },
              refuses("matmul: expected [..., m, k] and [..., k, n], got f32[2, 3] and f32[2, 3]"));
  EXPECT_THAT([&] { a + ones({4}); }, refuses("add: expected shapes that broadcast, got [2, 3] and [4]"));
  EXPECT_THAT([&] { reshape(a, {4, -1}); }, refuses("reshape: expected a tensor that fills the shape [4, -1]"));
  EXPECT_THAT([&] { sum(a, {2}); }, refuses("sum: a tensor with 2 dimensions has no dimension 2"));
  EXPECT_THAT([&] { a.item(); }, refuses("item: expected a tensor with one element"));
  EXPECT_THAT([&] { a + Tensor(); }, refuses("before it was given a value"));
  EXPECT_THAT([] { zeros({-2}); }, refuses("[-2] is not a possible shape"));
  EXPECT_THAT([] { Tensor(std::vector{1.F}, {2}); }, refuses("takes 2 values, got 1"));
}

TEST(Devices, AreListedAndAnAbsentOneIsAnError) {
  EXPECT_EQ(list_devices().front().device, Device::cpu());
  EXPECT_EQ(to_string(Device::parse("cuda:3")), "cuda:3");
  EXPECT_THAT([] { Device::parse("cuda:x"); }, refuses("expected cpu, cuda or cuda:N"));
  EXPECT_THAT([] { ones({1}).to(Device::cuda(99)); }, refuses("the GPU cuda:99 is not available"));
  EXPECT_THAT([] { detail::make_backend(Device::cpu(), {.threads = 0}); }, refuses("at least one thread, got 0"));
}

}  // namespace
}  // namespace troupe::testing
