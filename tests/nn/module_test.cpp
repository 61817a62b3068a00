#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::Key;

struct Block : nn::Module {
  using Module::Module;
  nn::Linear linear{*this, "linear", 100, 50};
  nn::BatchNorm norm{*this, "norm", 2};
};

TEST(Module, KeepsItsParametersWhenMovedIntoAVector) {
  const nn::Module root;
  std::vector<Block> blocks;
  for (const char* const name : {"blocks.0", "blocks.1"}) blocks.push_back(Block(root, name));
  blocks[0].linear.bias.set(ones({50}));
  EXPECT_EQ(sum(root.parameters().at("blocks.0.linear.bias")).item(), 50);
  EXPECT_THAT(blocks[1].state(), ElementsAre(Key("linear.bias"), Key("linear.weight"), Key("norm.bias"),
                                             Key("norm.running_mean"), Key("norm.running_var"), Key("norm.weight")));
}

TEST(Module, FirstValuesFollowFromTheSeedAndThePathAlone) {
  const nn::Module crowded;
  const nn::Linear other(crowded, "other", 100, 50);
  const nn::Linear same(crowded, "linear", 100, 50);
  const Block block;
  EXPECT_EQ(block.linear.weight.value().read(), same.weight.value().read());
  EXPECT_NE(other.weight.value().read(), same.weight.value().read());
  block.reset(1);
  EXPECT_NE(block.linear.weight.value().read(), same.weight.value().read());
  // PyTorch draws from U(-1 / sqrt(100), 1 / sqrt(100)), whose variance is 0.01 / 3.
  EXPECT_EQ(sum(abs(same.weight) > 0.1).item(), 0);
  EXPECT_NEAR(mean(square(same.weight)).item(), 0.01 / 3, 2e-4);
}

TEST(Module, RefusesAStateThatDoesNotFitAndKeepsItsOwn) {
  const Block block;
  const NamedTensors before = block.state();
  NamedTensors state = before;
  state["linear.bias"] = HostTensor({DType::f32, {50}});
  state["norm.weight"] = HostTensor({DType::f32, {3}});
  EXPECT_THAT([&] { block.load_state(state); },
              refuses(R"("norm.weight" is f32[3] in the model's state, expected f32[2])"));
  state.erase("norm.weight");
  EXPECT_THAT([&] { block.load_state(state); }, refuses(R"(lacks "norm.weight")"));
  EXPECT_EQ(block.state(), before);
  EXPECT_THAT([&] { nn::Linear(block, "linear", 1, 1); }, refuses(R"(two tensors named "linear.weight")"));
}

TEST(Module, BatchNormKeepsWhatItHadToComputeForItsStatistics) {
  const Block block;
  const Tensor x = randn({4, 2});
  const Tensor y = block.norm(x);
  EXPECT_THAT(detail::ancestors({&y, 1}, true), ::testing::IsEmpty());
  EXPECT_THAT(gradients(sum(y), {block.norm.bias})[0].to_vector(), ElementsAre(4, 4));
}

class Modules : public OnDevice {};

TEST_P(Modules, MoveToADeviceAndKeepRunningStatisticsThere) {
  const Block block;
  block.to(device());
  const Tensor x(std::vector{1.F, 10.F, 3.F, 10.F}, {2, 2}, device());
  EXPECT_NEAR(block.norm(x).to_vector()[0], -1, 1e-4);
  EXPECT_THAT(block.norm.running_mean.value().to_vector(), ElementsAre(FloatEq(0.2), FloatEq(1)));
  EXPECT_THAT(block.norm.running_var.value().to_vector(), ElementsAre(FloatEq(1.1), FloatEq(0.9)));
  block.train(false);
  EXPECT_NEAR(block.norm(x).to_vector()[0], 0.8 / std::sqrt(1.1), 1e-4);
}

TROUPE_ON_EVERY_DEVICE(Modules);

}  // namespace
}  // namespace troupe::testing
