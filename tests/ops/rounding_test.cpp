#include "troupe/optim/detail/rounding.hpp"

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class StochasticRounding : public OnDevice {
 protected:
  static constexpr std::int64_t count = 1 << 18;
  static constexpr double step = 0x1p-7;  ///< From one bf16 to the next, between 1 and 2.

  struct Draw {
    std::uint64_t seed = 0;
    int update = 0;
    std::int64_t first = 0;   ///< The place at which the shard begins,
    std::int64_t offset = 0;  ///< and the tensor within it.
    int tensor = 0;
  };

  static std::vector<float> rounded(float value, const Draw& draw, const Shape& shape = {count}) {
    const auto scalar = [](std::int64_t number) { return Tensor(std::vector{static_cast<int>(number)}, {}, device()); };
    const detail::RoundingWords words(draw.seed, scalar(draw.update), scalar(draw.first / detail::RoundingWords::line));
    const Tensor values = expand(Tensor(std::vector{value}, {}, device()), shape);
    return detail::round_stochastically(values, words.at(draw.offset, shape), draw.tensor).to_vector();
  }

  /// 1 or -1 for each place, by the way that a value goes which lies halfway.
  static std::vector<float> tosses(const Draw& draw) {
    std::vector<float> signs = rounded(1 + (step / 2), draw);
    for (float& sign : signs) sign = sign > 1 ? 1 : -1;
    return signs;
  }

  /// In standard deviations of that of independent tosses.
  static double correlation(const std::vector<float>& a, const std::vector<float>& b) {
    return std::abs(std::inner_product(a.begin(), a.end(), b.begin(), 0.0)) / std::sqrt(count);
  }
};

TEST_P(StochasticRounding, GoesToANeighbourAsOftenAsItIsNear) {
  for (const double before : {1.0, -1.5, 2 - step}) {
    for (int tensor = 0; const double share : {0x1p-10, 0.25, 0.5, 0.9}) {
      const double beyond = before + std::copysign(step, before);
      const auto all = rounded(static_cast<float>(std::lerp(before, beyond, share)), {.tensor = tensor++});
      const auto went_on = std::ranges::count(all, beyond);
      EXPECT_EQ(went_on + std::ranges::count(all, before), count);
      EXPECT_NEAR(went_on, share * count, 4 * std::sqrt(count * share * (1 - share))) << before << " " << share;
    }
  }
}

TEST_P(StochasticRounding, KeepsWhatBf16HoldsExactlyAndWhatIsNotFinite) {
  for (const float value : {0.F, -0.F, 1.F, -2.F, 1.9921875F, FLT_MIN, 0x1.fep127F, INFINITY, -INFINITY}) {
    const auto same_bits = [&](float x) { return std::bit_cast<int>(x) == std::bit_cast<int>(value); };
    EXPECT_TRUE(std::ranges::all_of(rounded(value, {}), same_bits)) << value;
  }
  for (const unsigned nan : {0x7fc00000U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::ranges::all_of(rounded(std::bit_cast<float>(nan), {}), [](float x) { return std::isnan(x); }));
  }
}

TEST_P(StochasticRounding, IsIndependentAcrossSeedsUpdatesPlacesAndTensors) {
  const std::vector<Draw> draws{{},
                                {.seed = 1},
                                {.seed = 1ULL << 32},
                                {.update = 1},
                                {.update = 2},
                                {.seed = 1, .update = 1},
                                {.offset = 128},
                                {.offset = 4096},
                                {.offset = 1LL << 32},
                                {.first = 1LL << 33},
                                {.tensor = 1},
                                {.tensor = 2},
                                {.tensor = 3}};
  std::vector<std::vector<float>> all;
  std::ranges::transform(draws, std::back_inserter(all), tosses);
  for (const int lag : {1, 2, 127})
    std::ranges::rotate_copy(all[0], all[0].begin() + lag, all.emplace_back(count).begin());
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) EXPECT_LT(correlation(all[i], all[j]), 4.5) << i << " and " << j;
  }
}

TEST_P(StochasticRounding, DependsOnThePlaceAloneHoweverTheParametersAreCut) {
  constexpr float value = 1 + (step / 2);
  constexpr std::int64_t start = (1LL << 32) - 2048;
  const std::vector<float> whole = rounded(value, {.offset = start});
  for (const Shape& shape : {Shape{37L * 128}, Shape{3072}, Shape{33, 7}}) {
    const std::vector<float> part = rounded(value, {.first = start + 1024, .offset = 384}, shape);
    EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + 1024 + 384)) << to_string(shape);
  }
}

TROUPE_ON_EVERY_DEVICE(StochasticRounding);

}  // namespace
}  // namespace troupe::testing
