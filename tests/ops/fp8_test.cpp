#include "troupe/ops/detail/fp8.hpp"

#include <fmt/format.h>

#include "tests/models/gradients.hpp"

namespace troupe::testing {
namespace {

/// The formats by their definition: so many bits behind the point, down to this exponent, and up to this value.
struct Format {
  int bits;
  int least_exponent;
  double largest;
};
constexpr Format format_e4m3{3, -6, 448};
constexpr Format format_e5m2{2, -14, 57344};

class Fp8Products : public OnDevice {
 protected:
  /// Of sizes so different that some become subnormal codes, and some 0.
  static Tensor spread_out(const Shape& shape, double size) {
    return detach(cast(size * randn(shape, {device()}) * exp(3 * randn(shape, {device()})), DType::bf16));
  }

  static Tensor rounded(const Tensor& x, Format format) {
    std::vector<float> values = x.to_vector();
    const double largest = std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
    const double scale = std::exp2(std::ceil(std::log2(largest / format.largest)));
    for (float& value : values) {
      const double step = std::ldexp(scale, std::max(std::ilogb(value / scale), format.least_exponent) - format.bits);
      value = static_cast<float>(std::nearbyint(value / step) * step);
    }
    return {values, x.shape(), device()};
  }

  /// A loss in which `y` comes before another product, and has this gradient.
  static Tensor loss_behind(const Tensor& y, const Tensor& gradient) {
    const Tensor unit = ones({1, 1}, {device(), DType::bf16});
    return matmul(reshape(sum(y * gradient), {1, 1}), unit);
  }

  static HostTensor in_f32(const Tensor& x) { return cast(x, DType::f32).read(); }

  static Task task_for(const std::string& keys) {
    return jobs::builtin_task(Config::parse("data.kind = 'random'\n" + keys));
  }
};

TEST_P(Fp8Products, RoundEachFactorOfAllThreeProductsWithItsOwnScale) {
  manual_seed(2);
  for (const bool in_by_out : {false, true}) {
    const Tensor x = spread_out({176, 144}, 1e3);
    const Tensor weight = spread_out({272, 144}, 0.02);
    const Tensor stored = detach(in_by_out ? transpose(weight, 0, 1) : weight);
    const Tensor bias = spread_out({272}, 1);
    const Tensor g = spread_out({176, 272}, 1e-9);
    const Tensor y = in_by_out ? matmul(x, stored, bias) : linear(x, stored, bias);
    const Tensor loss = loss_behind(y, g);
    ASSERT_EQ(detail::choose_fp8_products(loss).size(), 1);
    const std::vector<Tensor> slopes = gradients(loss, {x, stored});

    const Tensor x8 = rounded(x, format_e4m3);
    const Tensor weight8 = rounded(weight, format_e4m3);
    const Tensor g8 = rounded(g, format_e5m2);
    const Tensor d_weight = in_by_out ? transpose(slopes[1], 0, 1) : slopes[1];
    // The results are bf16, and a GPU's sums keep 14 bits of their largest term.
    EXPECT_LE(relative_error(in_f32(y), linear(x8, weight8, cast(bias, DType::f32)).read()), 0x1p-8);
    EXPECT_LE(relative_error(in_f32(slopes[0]), matmul(g8, weight8).read()), 0x1p-8);
    EXPECT_LE(relative_error(in_f32(d_weight), matmul(transpose(g8, 0, 1), x8).read()), 0x1p-8);
    EXPECT_GE(relative_error(in_f32(y), in_f32(linear(x, weight, bias))), 0x1p-7);
  }
}

// With the identity as the other factor, a product shows each code.
TEST_P(Fp8Products, HaveTheSameCodesOnEveryDevice) {
  manual_seed(3);
  const Tensor place = arange(144, {device(), DType::i32});
  const Tensor identity = detach(cast(unsqueeze(place, 1) == place, DType::bf16));
  const Tensor x = spread_out({150, 144}, 1);
  const Tensor g = spread_out({150, 144}, 1);
  const Tensor y = linear(x, identity);
  const Tensor loss = loss_behind(y, g);
  detail::choose_fp8_products(loss);
  EXPECT_TRUE(close_to(in_f32(gradients(loss, {x})[0]), rounded(g, format_e5m2).read(), 0));
  EXPECT_TRUE(close_to(in_f32(y), rounded(x, format_e4m3).read(), 0));
}

TEST_P(Fp8Products, KeepZerosAndPassOnWhatIsNotFinite) {
  const Tensor weight = ones({128, 128}, {device(), DType::bf16});
  for (const float value : {0.F, INFINITY, NAN}) {
    std::vector<float> values(2048);
    values[777] = value;
    const Tensor y = linear(cast(Tensor(values, {16, 128}, device()), DType::bf16), weight);
    detail::choose_fp8_products(loss_behind(y, y));
    const float total = sum(abs(cast(y, DType::f32))).item();
    EXPECT_TRUE(value == 0 ? total == 0 : std::isnan(total)) << value << " gave " << total;
  }
}

// e5m2 rounds by 5% on average, and a gradient passes through up to eight such roundings.
TEST_P(Fp8Products, GiveADecoderNearlyTheGradientsOfBf16) {
  for (const std::string more : {"", "lora.rank = 16", "lora.rank = 4\nmodel.quantize = 'nf4'"}) {
    SCOPED_TRACE(more);
    const Task task =
        task_for("model.kind = 'llama'\nmodel.layers = 2\nmodel.width = 128\nmodel.context = 32\n" + more);
    const auto [loss, slopes] = loss_and_gradients(task, 2, "fp8", device());
    const auto [plain_loss, plain] = loss_and_gradients(task, 2, "bf16", device());
    EXPECT_NEAR(loss, plain_loss, 0.01);
    EXPECT_NE(loss, plain_loss);
    for (const auto& [name, expected] : plain) EXPECT_LE(relative_error(slopes.at(name), expected), 0.25) << name;
  }
}

TEST_P(Fp8Products, KeepAFrozenMatrixAsItsCodesAndGiveWhatRoundingItEachTimeGives) {
  const PlannedWith options({.poison = true});
  for (const std::string kind : {"llama", "gpt2"}) {
    const std::string model = "model.kind = '" + kind + "'\nmodel.layers = 2\nmodel.width = 128\nmodel.context = 32\n";
    const std::string freeze = kind == "llama" ? "model.freeze = ['*_proj']" : "model.freeze = ['*.c_*.weight']";
    const Task frozen = task_for(model);
    const auto [loss, slopes] = loss_and_gradients(frozen, 2, "fp8", device(), freeze);
    const auto [all_loss, all] = loss_and_gradients(task_for(model), 2, "fp8", device());
    EXPECT_NEAR(loss, all_loss, 1e-6) << kind;
    ASSERT_LT(slopes.size(), all.size());
    for (const auto& [name, slope] : slopes) EXPECT_LE(relative_error(slope, all.at(name)), 1e-3) << name;

    const auto parameter_bytes = [&](const std::string& precision) {
      const Config config = Config::parse(fmt::format(
          "train = {{batch = 2, micro_batch = 2, strategy = 'allreduce', precision = '{}'}}\n{}", precision, freeze));
      return static_cast<double>(frozen.workload(config)->memory(Job::read(config), 1).value().base.parameters);
    };
    const double matrices = 2 * 128 * (kind == "llama" ? (4 * 128) + (3 * 384) : 12 * 128);
    EXPECT_NEAR(parameter_bytes("bf16") - parameter_bytes("fp8"), matrices, 8 * 256) << kind;
  }
}

TEST_P(Fp8Products, AreRefusedForAModelThatHasNoneWideEnough) {
  const Task task = task_for("model = {kind = 'llama', layers = 1, width = 64, context = 16}");
  EXPECT_THAT([&] { loss_and_gradients(task, 2, "fp8", device()); }, refuses("128 or more"));
}

TROUPE_ON_EVERY_DEVICE(Fp8Products);

TEST(Fp8Choice, IsAmongAJobsNotes) {
  const Config config =
      Config::parse("data.kind = 'random'\nmodel = {kind = 'llama', layers = 3}\ntrain.precision = 'fp8'");
  EXPECT_THAT(jobs::builtin_task(config).workload(config)->outline().notes,
              ::testing::Contains(::testing::StartsWith("12 matrix products of the forward pass are in FP8")));
}

TEST(Fp8Choice, LeavesOutTheHeadAndWhatIsNarrow) {
  const auto weight = [](std::int64_t out, std::int64_t in) { return zeros({out, in}, {Device::cpu(), DType::bf16}); };
  const Tensor wide = relu(linear(weight(16, 128), weight(256, 128)));
  const Tensor narrow = linear(linear(wide, weight(16, 256)), weight(256, 16));
  const Tensor logits = linear(wide + narrow, weight(512, 256));
  EXPECT_EQ(detail::choose_fp8_products(sum(logits)).size(), 1);
}

}  // namespace
}  // namespace troupe::testing
