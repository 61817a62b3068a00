#include "tests/library/fixtures.hpp"
#include "troupe/ops/detail/adjustments.hpp"

namespace troupe::testing {
namespace {

class Augmentation : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    manual_seed(3);
  }

  static Tensor picture() { return unsqueeze(Tensor(reference("vision").at("adjust.levels"), device()), 0) / 255.0; }
  static Tensor corner() { return slice(slice(picture(), 2, 0, 7), 3, 0, 9); }
  static Tensor number(double value) { return full({1}, value, {device()}); }

  /// Even images are all 0, and odd ones all 1.
  static Tensor alternating(std::int64_t count, std::int64_t side) {
    return repeat(reshape(arange(2, {device(), DType::f32}), {2, 1, 1, 1}), {count / 2, 1, side, side});
  }

  /// torchvision weighs red by 0.2989.
  static auto as_torchvision(const Tensor& images, const std::string& name) {
    return close_to(squeeze(images, 0).read(), reference("vision").at("adjust." + name), 1e-4);
  }
};

TEST_P(Augmentation, EachOperationMatchesTorchvision) {
  using detail::Adjustment;
  for (int choice = 0; choice < static_cast<int>(Adjustment::count); ++choice) {
    const Tensor x = choice == static_cast<int>(Adjustment::equalize) ? picture() : corner();
    EXPECT_TRUE(
        as_torchvision(detail::adjust(x, cast(number(choice), DType::i32), number(-20.0 / 30)), std::to_string(choice)))
        << choice;
  }
  EXPECT_TRUE(as_torchvision(detail::adjust_brightness(corner(), number(0.4)), "6"));
  EXPECT_TRUE(as_torchvision(detail::adjust_saturation(corner(), number(0.4)), "7"));
  EXPECT_TRUE(as_torchvision(detail::adjust_contrast(corner(), number(0.4)), "8"));
  EXPECT_TRUE(as_torchvision(detail::adjust_hue(corner(), number(-0.2)), "hue"));
}

TEST_P(Augmentation, ALargeImageIsEqualizedLikeItsPixelsInOneRow) {
  const Tensor x = repeat(picture(), {1, 1, 4, 4});
  const auto equalized = [](const Tensor& images) {
    return detail::adjust(images, cast(number(static_cast<int>(detail::Adjustment::equalize)), DType::i32), number(0))
        .to_vector();
  };
  EXPECT_EQ(equalized(x), equalized(reshape(x, {1, 3, 1, -1})));
}

TEST_P(Augmentation, RandAugmentDrawsAllOperationsAlike) {
  const Tensor y = rand_augment(repeat(corner(), {2800, 1, 1, 1}), {.magnitude = 20, .operations = 1});
  for (const int choice : {1, 3, 5, 6, 9, 10, 11, 12}) {
    const Tensor expected(reference("vision").at("adjust." + std::to_string(choice)), device());
    const double wanted = choice < 10 ? 100 : 200;  // The first have a sign.
    EXPECT_NEAR(sum(amax(abs(y - expected), {1, 2, 3}) < 1e-3).item(), wanted, 4 * std::sqrt(wanted)) << choice;
  }
}

TEST_P(Augmentation, JitterAndRotationStayWithinTheirRanges) {
  const Tensor levels = color_jitter(full({2000, 1, 1, 1}, 0.5, {device()}), {.brightness = 0.4});
  EXPECT_NEAR(amin(levels).item(), 0.3, 0.002);
  EXPECT_NEAR(amax(levels).item(), 0.7, 0.002);
  const Tensor green(std::vector<float>{0, 1, 0}, {3, 1, 1}, device());
  const Tensor hues = unbind(rgb_to_hsv(color_jitter(repeat(green, {2000, 1, 1, 1}), {.hue = 0.1})), 1)[0];
  EXPECT_NEAR(amin(hues).item(), 120 - 36, 0.4);
  EXPECT_NEAR(amax(hues).item(), 120 + 36, 0.4);
  // On a ramp along x, the pixel below the centre comes to differ from it by the sine of the angle.
  const Tensor ramps = repeat(arange(5, {device(), DType::f32}), {2000, 1, 5, 1});
  const Tensor sines = unbind(flatten(random_rotation(ramps, 30), 1), 1)[17] - 2;
  EXPECT_NEAR(amin(sines).item(), -0.5, 0.005);
  EXPECT_NEAR(amax(sines).item(), 0.5, 0.005);
}

TEST_P(Augmentation, ErasingTakesOneRectangleFromSoManyImages) {
  const Tensor erased = detach(random_erasing(ones({1000, 1, 40, 50}, {device()}), 0.25) == 0);
  const Tensor areas = sum(erased, {1, 2, 3});
  EXPECT_EQ(areas.to_vector(), (sum(any(erased, {2}), {1, 2}) * sum(any(erased, {3}), {1, 2})).to_vector());
  EXPECT_NEAR(sum(areas > 0).item(), 250, 4 * std::sqrt(1000 * 0.25 * 0.75));
  EXPECT_NEAR(sum(areas).item() / sum(areas > 0).item() / 2000, (0.02 + 0.33) / 2, 0.025);
}

TEST_P(Augmentation, SharesSayHowMuchOfAnImageIsItsOwn) {
  for (const MixOptions options : {MixOptions{.mixup = 0.4}, {.cutmix = 1}, {.mixup = 0.8, .cutmix = 1}}) {
    const Tensor x = alternating(200, 9);
    const Mixed mixed = mix(x, options);
    EXPECT_TRUE(close_to(mixed.shares.read(), (1 - mean(abs(mixed.images - x), {1, 2, 3})).read(), 1e-5));
    EXPECT_LT(mean(mixed.shares).item(), 0.8);
  }
}

TEST_P(Augmentation, MixupDrawsFromTheBetaDistribution) {
  // The share below 0.1, by scipy.stats.beta.cdf(0.1, alpha, alpha). The variance is 1 / (8 alpha + 4).
  for (const auto& [alpha, below] : {std::pair(0.2, 0.3367), std::pair(1.0, 0.1), std::pair(2.0, 0.028)}) {
    const Tensor shares = mix(alternating(40000, 1), {.mixup = alpha}).shares;
    EXPECT_NEAR(sum(shares < 0.1).item() / 40000, below, 0.01);
    EXPECT_NEAR(sum(shares > 0.9).item() / 40000, below, 0.01);
    EXPECT_NEAR(var(shares).item(), 1 / ((8 * alpha) + 4), 0.002);
  }
  EXPECT_TRUE(all(isfinite(mix(alternating(40000, 1), {.mixup = 1e-4}).shares)).item<int>());
}

TEST_P(Augmentation, AnyBatchOfAnySizeKeepsItsType) {
  EXPECT_EQ(partners(arange(5, {device()})).to_vector<int>(), (std::vector{1, 0, 3, 2, 4}));
  for (const Shape& shape : {Shape{0, 3, 4, 4}, {1, 1, 1, 1}, {3, 3, 1, 2}}) {
    const Tensor x = rand(shape, {device(), DType::bf16});
    const Tensor changed = color_jitter(rand_augment(random_rotation(x, 10)), {0.4, 0.4, 0.4, 0.1});
    const Tensor y = mix(random_erasing(changed, 1), {1, 1}).images;
    EXPECT_EQ(y.type(), x.type());
    EXPECT_THAT(y.to_vector(), ::testing::Each(::testing::AllOf(::testing::Ge(0), ::testing::Le(1))));
  }
}

TROUPE_ON_EVERY_DEVICE(Augmentation);

}  // namespace
}  // namespace troupe::testing
