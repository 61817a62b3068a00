#include <unistd.h>

#include <bit>
#include <cmath>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

struct FrozenBody : nn::Module {
  nn::Linear body{*this, "body", 1, 1};
  nn::Linear head{*this, "head", 1, 2};
};

/// A model whose body is frozen, and comes from a file in bf16.
class FrozenWeights : public ::testing::Test {
 public:
  ~FrozenWeights() override { std::filesystem::remove(file_); }

 protected:
  static NamedTensors body_of(float value) {
    const auto bits = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16);
    return {{"weight", HostTensor({DType::bf16, {1, 1}}, std::as_bytes(std::span(&bits, 1)))},
            {"bias", HostTensor(TensorType{DType::bf16, {1}})}};
  }

  std::unique_ptr<Workload> workload() const {
    const Config config = Config::parse("");
    for (const auto& [name, parameter] : model_.body.parameters()) parameter.freeze();
    const auto forward = [](const FrozenBody& net, const Batch& batch) {
      return classification(net.head(net.body(batch.inputs)), batch.targets);
    };
    return Task(model_, data::random({.shape = {1}, .classes = 2, .samples = 8, .pool = 8}), forward).workload(config);
  }

  std::unique_ptr<Workload> loaded(float value) const {
    safetensors::save(body_of(value), file_);
    nn::load_weights(model_.body, safetensors::Weights(file_));
    return workload();
  }

  FrozenBody model_;
  std::filesystem::path file_ = std::filesystem::temp_directory_path() / ("troupe-frozen-" + std::to_string(getpid()));
};

TEST_F(FrozenWeights, KeepTheBytesOfTheirFileUntilTheyAreSet) {
  const auto stored = loaded(1.5)->frozen({});
  ASSERT_EQ(stored.size(), 2U);
  EXPECT_EQ(stored.at("body.weight").dtype, "BF16");
  EXPECT_THAT(stored.at("body.weight").read(), ::testing::ElementsAre(std::byte{0xC0}, std::byte{0x3F}));

  model_.body.load_state(body_of(2));
  const FrozenTensor given = workload()->frozen({}).at("body.weight");
  EXPECT_EQ(given.dtype, "F32");
  EXPECT_EQ(HostTensor({DType::f32, given.shape}, given.read()), HostTensor(std::vector{2.0F}, {1, 1}));
}

TEST_F(FrozenWeights, AreRefusedInTheirOwnDtypeIfTheyAreNotFinite) {
  const FrozenTensor weight = loaded(INFINITY)->frozen({}).at("body.weight");
  EXPECT_THAT([&] { weight.read(); }, refuses("not finite"));
}

TEST_F(FrozenWeights, HaveAFingerprintThatFollowsTheirValuesUnlessTheyAreDrawn) {
  EXPECT_EQ(workload()->outline().frozen_fingerprint, 0U);
  const auto of_file = [&](float value) { return loaded(value)->outline().frozen_fingerprint; };
  const auto of_given = [&](float value) {
    model_.body.load_state(body_of(value));
    return workload()->outline().frozen_fingerprint;
  };
  const std::uint64_t from_file = of_file(1);
  EXPECT_NE(of_file(2), from_file);
  EXPECT_EQ(of_file(1), from_file);
  const std::uint64_t given = of_given(1);
  EXPECT_NE(of_given(2), given);
  EXPECT_EQ(of_given(1), given);
}

}  // namespace
}  // namespace troupe::testing
