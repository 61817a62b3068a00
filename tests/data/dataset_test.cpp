#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "tests/core/fixtures.hpp"
#include "troupe/data/hold_out.hpp"
#include "troupe/data/random.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

/// A data set as a user writes one. Sample `odd` has another shape.
class Numbers : public data::Dataset {
 public:
  explicit Numbers(std::int64_t size, std::int64_t odd = -1) : size_(size), odd_(odd) {}

  std::int64_t size() const override { return size_; }
  data::Sample sample(std::int64_t index) const override {
    const auto number = static_cast<std::int32_t>(index);
    return {index == odd_ ? HostTensor(std::vector{number, number}, {2}) : HostTensor(number), HostTensor(-number)};
  }

 private:
  std::int64_t size_;
  std::int64_t odd_;
};

std::array<std::int32_t, 2> copied(const data::Dataset& dataset, std::int64_t index) {
  std::array<std::int32_t, 2> row{};
  const auto bytes = std::as_writable_bytes(std::span(row));
  dataset.copy_sample(index, bytes.first(4), bytes.last(4));
  return row;
}

TEST(Dataset, ASampleUnlikeTheFirstIsRefusedByNumber) {
  EXPECT_THAT(copied(Numbers(9, 5), 4), testing::ElementsAre(4, -4));
  EXPECT_THAT(refusal([] { copied(Numbers(9, 5), 5); }), HasSubstr("sample 5 is i32[2]"));
}

TEST(Dataset, TheDefaultFingerprintCoversTheSizeAndBothEnds) {
  std::set<std::uint64_t> seen;
  for (const std::int64_t size : {1, 2, 1024, 1'000'000, 1'000'001}) seen.insert(Numbers(size).fingerprint());
  for (const std::int64_t odd : {0, 999'999}) seen.insert(Numbers(1'000'000, odd).fingerprint());
  seen.insert(Numbers(1024, 511).fingerprint());
  seen.insert(Numbers(0).fingerprint());
  EXPECT_EQ(seen.size(), 9);
  EXPECT_TRUE(seen.contains(Numbers(1024).fingerprint()));
}

TEST(HoldOut, EachSampleIsOnExactlyOneSideAndTheHeldOnesComeFromAllOver) {
  const data::Splits splits = data::hold_out({.train = std::make_shared<Numbers>(1000), .classes = 3}, 0.2);
  EXPECT_EQ(splits.classes, 3);
  ASSERT_EQ(splits.valid->size(), 200);
  ASSERT_EQ(splits.train->size(), 800);
  std::set<int> seen;
  for (int i = 0; i < 200; ++i) seen.insert(splits.valid->sample(i).input.values<std::int32_t>()[0]);
  EXPECT_NEAR(std::ranges::count_if(seen, [](int number) { return number < 500; }), 100, 25);  // Four deviations.
  for (int i = 0; i < 800; ++i) seen.insert(copied(*splits.train, i)[0]);
  EXPECT_EQ(seen.size(), 1000);
  EXPECT_NE(splits.train->fingerprint(), splits.valid->fingerprint());
}

TEST(HoldOut, NeitherSideIsEverEmpty) {
  const data::Splits three{.train = std::make_shared<Numbers>(3)};
  EXPECT_EQ(data::hold_out(three, 0.01).valid->size(), 1);
  EXPECT_EQ(data::hold_out(three, 0.99).train->size(), 1);
  EXPECT_THAT(refusal([&] { data::hold_out(three, 1); }), HasSubstr("less than 1"));
  EXPECT_THAT(refusal([] { data::hold_out({.train = std::make_shared<Numbers>(1)}, 0.5); }), HasSubstr("at least 2"));
}

TEST(Random, SamplesAreUniformRepeatWithThePoolAndFollowTheSeed) {
  data::RandomOptions options{.shape = {3, 1000}, .classes = 3, .samples = 100, .pool = 40};
  const data::Splits splits = data::random(options);
  EXPECT_EQ(splits.train->size(), 100);
  EXPECT_EQ(splits.valid->size(), 40);
  const HostTensor input = splits.train->sample(41).input;
  const auto values = input.values<float>();
  EXPECT_THAT(values, testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(1))));
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 3000, 0.5, 0.021);  // Four deviations.
  std::set<int> labels;
  for (int i = 0; i < 40; ++i) labels.insert(splits.valid->sample(i).target.values<std::int32_t>()[0]);
  EXPECT_THAT(labels, testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(data::random(options).valid->sample(1).input, input);
  EXPECT_NE(splits.train->sample(2).input, input);
  options.seed = 1;
  EXPECT_NE(data::random(options).train->sample(41).input, input);
  EXPECT_NE(data::random(options).train->fingerprint(), splits.train->fingerprint());
}

TEST(Random, APoolFarLargerThanMemoryCostsOnlyWhatIsUsed) {
  const data::Splits splits = data::random({.shape = {3, 224, 224}, .samples = 1 << 20, .pool = 1 << 20});
  EXPECT_EQ(splits.train->sample(999'999).input.type(), (TensorType{DType::f32, {3, 224, 224}}));
}

TEST(Random, ATokensTargetIsTheNextToken) {
  const data::Splits splits = data::random_tokens({.context = 200, .vocabulary = 5});
  const data::Sample sample = splits.train->sample(3);
  const auto tokens = sample.input.values<std::int32_t>();
  EXPECT_EQ(splits.classes, 5);
  EXPECT_THAT(std::set(tokens.begin(), tokens.end()), testing::ElementsAre(0, 1, 2, 3, 4));
  EXPECT_TRUE(std::ranges::equal(tokens.subspan(1), sample.target.values<std::int32_t>().first(199)));
  EXPECT_THAT(refusal([] { data::random_tokens({.context = 0}); }), HasSubstr("context is 0"));
}

}  // namespace
}  // namespace troupe::test
