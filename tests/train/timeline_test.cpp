#include "troupe/train/timeline.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

Timeline timeline(std::int64_t samples, std::int64_t batch, std::int64_t micro_batch = 1, std::uint64_t seed = 0) {
  return {{.seed = seed, .train = {.epochs = 2, .batch = batch, .micro_batch = micro_batch}}, samples};
}

std::vector<std::int64_t> order(const Timeline& steps, std::int64_t epoch) {
  std::vector<std::int64_t> samples;
  for (Step step{(epoch * steps.steps_per_epoch()) + 1}; steps.epoch(step) == epoch; ++step) {
    for (std::int64_t index = 0; index < steps.micro_batches(step); ++index) {
      const Range places = steps.places({step, index});
      for (std::int64_t place = places.begin; place < places.end; ++place) samples.push_back(steps.sample(step, place));
    }
  }
  return samples;
}

TEST(Timeline, TheLastBatchAndMicroBatchAreShortNotDroppedOrPadded) {
  const Timeline steps = timeline(21, 8, 3);
  EXPECT_EQ(steps.last_step(), Step{6});
  EXPECT_EQ(steps.samples({2}), 8);
  EXPECT_EQ(steps.places({{2}, 2}), (Range{6, 8}));
  EXPECT_EQ(steps.samples({3}), 5);
  EXPECT_EQ(steps.micro_batches({3}), 2);
  EXPECT_EQ(steps.places({{3}, 1}), (Range{3, 5}));
  EXPECT_EQ(steps.epoch({3}), 0);
  EXPECT_EQ(steps.epoch({4}), 1);
}

TEST(Timeline, DropLastLeavesOutOtherSamplesInEachEpoch) {
  const Job job{.train = {.epochs = 2, .batch = 8, .micro_batch = 3, .drop_last = true}};
  const Timeline steps(job, 21);
  EXPECT_EQ(steps.last_step(), Step{4});
  for (const std::int64_t epoch : {0, 1}) {
    auto whole = order(timeline(21, 8), epoch);
    whole.resize(16);
    EXPECT_EQ(order(steps, epoch), whole);
  }
  EXPECT_THAT(refusal([&] { Timeline(job, 7); }), testing::HasSubstr("only 7 samples"));
}

TEST(Timeline, StepsWinOverEpochs) {
  EXPECT_EQ(Timeline({.train = {.epochs = 2, .steps = 50, .batch = 8, .micro_batch = 8}}, 10).last_step(), Step{50});
}

TEST(Timeline, EachEpochHoldsEachSampleOnce) {
  for (const std::int64_t size : {1, 2, 3, 7, 255, 256, 257, 512, 513, 5000}) {
    std::vector<std::int64_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    for (const std::int64_t epoch : {0, 1, 1'000'000}) {
      auto samples = order(timeline(size, 8, 3), epoch);
      std::ranges::sort(samples);
      EXPECT_EQ(samples, all) << size;
    }
  }
}

TEST(Timeline, TheOrderFollowsFromSeedAndEpochAlone) {
  const auto first = order(timeline(100, 8), 0);
  EXPECT_EQ(order(timeline(100, 32, 5), 0), first);
  EXPECT_NE(order(timeline(100, 8), 1), first);
  EXPECT_NE(order(timeline(100, 8, 1, 1), 0), first);
  EXPECT_NE(order(timeline(100, 8, 1, 1), 0), order(timeline(100, 8), 1));
}

TEST(Timeline, AllOrdersOfATinyDataSetAreEquallyLikely) {
  std::map<std::vector<std::int64_t>, int> counts;
  for (int epoch = 0; epoch < 4800; ++epoch) ++counts[order(timeline(4, 4), epoch)];
  ASSERT_EQ(counts.size(), 24);
  double chi_squared = 0;
  for (const auto& [samples, count] : counts) chi_squared += (count - 200.0) * (count - 200.0) / 200.0;
  EXPECT_LT(chi_squared, 49.7);  // The 99.9th percentile for 23 degrees of freedom.
}

TEST(Timeline, NeighboursInABatchAreUnrelatedEvenInAHugeDataSet) {
  constexpr std::int64_t size = 3'000'000'000'000;
  const Timeline steps = timeline(size, 10'000);
  const auto tenth = [&](std::int64_t place) { return steps.sample({123'456}, place) / (size / 10); };
  std::vector<int> pairs(100);
  for (std::int64_t place = 0; place < 10'000; place += 2) ++pairs.at((10 * tenth(place)) + tenth(place + 1));
  double chi_squared = 0;
  for (const int count : pairs) chi_squared += (count - 50.0) * (count - 50.0) / 50.0;
  EXPECT_LT(chi_squared, 148.2);  // The 99.9th percentile for 99 degrees of freedom.
}

TEST(Timeline, NoSamplesOrTooManyStepsAreRefused) {
  EXPECT_THAT(refusal([] { timeline(0, 8); }), testing::HasSubstr("no samples"));
  const Job endless{.train = {.epochs = Job::most_steps, .batch = 1, .micro_batch = 1}};
  EXPECT_THAT(refusal([&] { Timeline(endless, 1 << 20).last_step(); }), testing::StartsWith("train.epochs is"));
}

}  // namespace
}  // namespace troupe::test
