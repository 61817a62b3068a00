// Optimizers in a loop of the user's own. tests/train/parity_test.cpp compares those of a job with PyTorch.

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

optim::Progress progress_at(int step, Device device = {}) {
  return {full({}, 1, {device, DType::f32}), full({}, step, {device, DType::f32})};
}

TEST(Optimizers, KeepTheirSettingsInF32WhereNewTensorsAreBf16) {
  const PlannedWith options({.passes = false});  // Fusion would skip the rounding.
  const Device device{.default_float = DType::bf16};
  const Tensor one = ones({1}, {device, DType::f32});
  std::vector state{one * 0};
  optim::sgd({.momentum = 0.5, .dampening = 0.1})->update(one, one, state, progress_at(2, device));
  EXPECT_FLOAT_EQ(state[0].item(), 0.9);
  state = {one * 0};
  optim::adagrad({.initial_accumulator_value = 0.1})->update(one, one, state, progress_at(1, device));
  EXPECT_FLOAT_EQ(state[0].item(), 1.1);
}

TEST(Optimizers, RefuseStateAndOptionsThatDoNotFit) {
  const Tensor x = ones({2});
  std::vector state{x, ones({2, 1})};
  EXPECT_THAT([&] { optim::adam()->update(x, x, {}, progress_at(1)); }, refuses("each of [exp_avg, exp_avg_sq]"));
  EXPECT_THAT([&] { optim::adam()->update(x, x, state, progress_at(1)); }, refuses("state of its shape"));
  EXPECT_THAT([&] { optim::sgd()->update(x, state[1], {}, progress_at(1)); }, refuses("a gradient of its shape"));
  EXPECT_THAT([] { optim::sgd({.nesterov = true}); }, refuses("nesterov only with momentum"));
  EXPECT_THAT([] { optim::adamw({.beta2 = 1}); }, refuses("adamw: expected betas below 1"));
  EXPECT_THAT([] { optim::rmsprop({.alpha = 1.5}); }, refuses("an alpha below 1"));
  EXPECT_THAT([] { optim::adagrad({.eps = -1}); }, refuses("no negative option"));
  EXPECT_THAT([] { optim::muon({.ns_steps = 0}); }, refuses("ns_steps from 1 to 99"));
}

}  // namespace
}  // namespace troupe::testing
