// Products with their neighbours in one kernel. On a Hopper that is our own product; elsewhere this tests the pass.

#include "tests/models/gradients.hpp"
#include "troupe/ops/detail/loss.hpp"

namespace troupe::testing {
namespace {

class FusedOps : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    manual_seed(1);
  }

  /// Quarters from -1 to 1, whose products add up exactly in any order.
  static Tensor quarters(const Shape& shape) {
    return detach(cast((floor(rand(shape, {device()}) * 9) - 4) / 4, DType::bf16));
  }

  struct Outcome {
    std::vector<std::string> kernels;
    std::vector<HostTensor> values;
  };

  static Outcome outcome_of(const std::vector<Tensor>& tensors, detail::PlanOptions options) {
    const PlannedWith planned(options);
    const auto backend = detail::make_backend(device(), {});
    std::vector<detail::Assignment> assignments;
    std::vector<detail::Memory> memory(1);
    for (const Tensor& tensor : tensors) {
      // A result that goes straight to a slot is in no fused op.
      const Tensor copy = cast(index_select(tensor, 0, arange(tensor.size(0), {device(), DType::i32})), DType::f32);
      const detail::Placeholder slot(static_cast<int>(memory.size()), 0);
      assignments.push_back({detail::apply(slot, {}, copy.type(), device()), copy});
      memory.push_back(backend->allocate(copy.type().bytes()));
    }
    detail::Plan plan(*backend, detail::optimize(assignments));
    memory.front() = backend->allocate(plan.arena_bytes());
    std::vector<void*> bindings;
    std::ranges::transform(memory, std::back_inserter(bindings), &detail::Memory::get);
    plan.replay(bindings, plan.whole());
    Outcome outcome{kernels_of(plan.program())};
    for (std::size_t i = 0; i < tensors.size(); ++i)
      backend->download(outcome.values.emplace_back(assignments[i].value.type()).bytes(), bindings[i + 1]);
    return outcome;
  }

  /// One rounding to bf16 more or less changes a value by up to 2^-8 of itself.
  static void expect_fused(const std::string& name, const std::vector<Tensor>& tensors, double tolerance = 0x1p-7) {
    const Outcome together = outcome_of(tensors, {.poison = true, .always_fuse = true});
    const Outcome apart = outcome_of(tensors, {.passes = false});
    EXPECT_THAT(together.kernels, ::testing::Contains(name));
    for (std::size_t i = 0; i < tensors.size(); ++i)
      EXPECT_TRUE(close_to(together.values[i], apart.values[i], tolerance)) << name << ", result " << i;
  }
};

// Tiles have 128 x 256 results and take 64 terms a step. The last size has more tiles than a GPU has SMs.
TEST_P(FusedOps, AProductTakesInTheChainBehindIt) {
  for (const auto [rows, depth, columns] : {std::array{300, 72, 272}, {5, 8, 16}, {9000, 264, 272}}) {
    if (rows > 1000 && device() == Device::cpu()) continue;
    SCOPED_TRACE(rows);
    const Tensor x = quarters({rows, depth});
    const Tensor weight = quarters({columns, depth});
    const Tensor other = quarters({rows, columns});
    const Tensor by_columns = matmul(x, quarters({depth, columns}), quarters({columns}));
    expect_fused("matmul+bias | mul", {by_columns, by_columns * other});

    const auto halves = split(linear(x, weight), Shape(2, columns / 2), 1);
    expect_fused("matmul | swiglu", {swiglu(halves[0], halves[1])});
    if (rows == 300) expect_fused("matmul+add | relu", {relu(other + linear(x, weight))});
  }
}

TEST_P(FusedOps, AProductTakesInTheProductThatItAdds) {
  for (const std::int64_t rank : {8, 48, 80}) {
    SCOPED_TRACE(rank);
    const auto signs = [](const Shape& shape) { return detach(sign(quarters(shape))); };
    const Tensor thin = linear(signs({300, rank}), signs({272, rank}));
    const Tensor both = thin + matmul(signs({300, 136}), signs({136, 272}));
    expect_fused("matmul | matmul+add | mul", {both * quarters({300, 1})}, 0);
  }
}

TEST_P(FusedOps, AChainAndANormSumTheirColumnsForTheGradientOfABias) {
  const auto sums = [](const Tensor& x) { return cast(sum(x, {0}), DType::f32); };
  const Tensor chained = linear(quarters({300, 8}), quarters({272, 8})) * sign(quarters({300, 272}));
  const Outcome together = outcome_of({sums(chained)}, {.poison = true, .always_fuse = true});
  EXPECT_THAT(together.kernels, ::testing::Contains("matmul | sign+mul | sum"));
  EXPECT_TRUE(close_to(together.values[0], sum(cast(chained, DType::f32), {0}).read(), 0));

  for (const std::int64_t width : {768, 1000, 2560}) {
    const Tensor x = quarters({300, width});
    const Tensor weight = detach(rand({width}, {device()}));
    const auto slopes = gradients(sum(layer_norm(x, weight, {}) * quarters(x.shape())), {x, weight});
    expect_fused("layer_norm_gradient | sum", {sums(slopes[0]), slopes[0], slopes[1]}, 0x1p-6);
  }
}

TEST_P(FusedOps, AHeadGivesItsLossAndGradientForLogitsOfAnySize) {
  const std::int64_t rows = 200;
  const std::int64_t classes = 8500;
  // The first feature moves a row's logits, some to -128 or 128; the second moves some columns of some rows by 64.
  const Tensor place = arange(rows, {device(), DType::i32});
  const Tensor level = where(place < 100, 0, (floor(place / 25) - 6) * 64) + where(place >= 190, 64, 0);
  const Tensor tilt = where(place >= 50, quarters({rows}) * 64, 0);
  const Tensor some = arange(8512, {device(), DType::i32}) < 700;
  const auto with_features = [](const Tensor& first, const Tensor& second, const Tensor& rest) {
    return detach(concat({unsqueeze(cast(first, DType::bf16), 1), unsqueeze(cast(second, DType::bf16), 1), rest}, 1));
  };
  const Tensor x = with_features(level, tilt, quarters({rows, 30}));
  const Tensor weight = with_features(ones({8512}, {device()}), some, quarters({8512, 30}));
  const Tensor drawn = cast(floor(rand({rows}, {device()}) * classes), DType::i32);
  const Tensor targets = detach(where(place == 3, -100, where(place == 4, classes - 1, drawn)));

  const auto results = detail::classify(linear(x, weight), targets, classes, true);
  const Tensor gradient = cast(results[1], DType::f32) * unsqueeze(results[2], 1);
  expect_fused("matmul | cross_entropy", {results[0], gradient}, 0x1p-6);
  const Outcome together = outcome_of({results[0], gradient}, {.always_fuse = true});
  const Tensor logits = cast(slice(linear(x, weight), 1, 0, classes), DType::f32);
  EXPECT_TRUE(close_to(together.values[0], cross_entropy(logits, targets).read(), 1e-5));
}

TEST_P(FusedOps, ChangeNoGradientOfADecoder) {
  const auto step = [](const std::string& keys, const std::string& precision, detail::PlanOptions options) {
    const PlannedWith planned(options);
    const Config config = Config::parse("data.kind = 'random'\nmodel = {layers = 2, heads = 4, width = 128, " + keys);
    return loss_and_gradients(jobs::builtin_task(config), 3, precision, device());
  };
  for (const std::string keys : {"kind = 'gpt2', context = 48, vocab = 1001}", "kind = 'qwen2', context = 48}",
                                 "kind = 'qwen2', context = 48}\nlora.rank = 16"}) {
    // In FP8, one rounding more or less can move a factor to the next code.
    for (const auto& [precision, tolerance] : {std::pair{"bf16", 0.02}, {"fp8", 0.2}}) {
      SCOPED_TRACE(keys + " " + precision);
      const auto together = step(keys, precision, {.poison = true, .always_fuse = true, .most_logits = 1 << 16});
      const auto apart = step(keys, precision, {.passes = false});
      EXPECT_NEAR(together.first, apart.first, 5e-3);
      for (const auto& [name, expected] : apart.second)
        EXPECT_LE(relative_error(together.second.at(name), expected), tolerance) << name;
    }
  }
}

TROUPE_ON_EVERY_DEVICE(FusedOps);

}  // namespace
}  // namespace troupe::testing
