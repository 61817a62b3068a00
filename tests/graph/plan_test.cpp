#include <random>

#include "tests/library/fixtures.hpp"
#include "troupe/train/detail/executor.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

Tensor slot(int number, std::int64_t offset, const Shape& shape, Device device = {}) {
  return detail::apply(detail::Placeholder(number, offset), {}, {DType::f32, shape}, device);
}

/// A seeded tangle of ops over [4, 8] tensors that lie in slot 1, assigned back to where they came from.
std::vector<detail::Assignment> tangle(unsigned seed, Device device) {
  std::mt19937 random(seed);
  std::vector<Tensor> pool;
  pool.reserve(20);
  for (std::int64_t i = 0; i < 4; ++i) pool.push_back(slot(1, 32 * i, {4, 8}, device));
  const auto any = [&] { return pool[random() % pool.size()]; };
  for (int i = 0; i < 14; ++i) {
    const Tensor a = any();
    const Tensor b = any();
    const Tensor c = any();
    const std::array choices{a + b,
                             tanh(a * b),
                             a - mean(b, {1}, true),
                             relu(batch_norm(a, sum(b, {0}), sum(c, {0}), 1).output + c),
                             reshape(transpose(a, 0, 1), {4, 8}),
                             transpose(sigmoid(transpose(a, 0, 1)), 0, 1),
                             concat({slice(a, 1, 4, 8) * 2, slice(b, 1, 0, 4)}, 1),
                             concat({slice(a, 0, 0, 1), slice(-b, 0, 1, 4)}, 0),
                             c + matmul(tanh(matmul(a, transpose(b, 0, 1))), c)};
    pool.push_back(choices[random() % choices.size()]);
  }
  const Tensor gradient = gradients(sum(tanh(pool.back() * pool[0])), {pool[0]})[0];
  return {{pool[0], any()}, {pool[1], pool[1] + gradient}, {pool[2], pool.back()}, {pool[3], any()}};
}

HostTensor run(detail::Backend& backend, std::span<const detail::Assignment> assignments, detail::PlanOptions options,
               std::int64_t floats = 128) {
  const PlannedWith planned(options);
  detail::Plan plan(backend, detail::optimize(assignments));
  manual_seed(0);
  HostTensor values = randn({floats}).read();
  const detail::Memory arena = backend.allocate(plan.arena_bytes());
  const detail::Memory state = backend.allocate(values.bytes().size());
  backend.upload(state.get(), values.bytes());
  plan.replay(std::array<void*, 2>{arena.get(), state.get()}, plan.whole());
  backend.download(values.bytes(), state.get());
  return values;
}

class Plans : public OnDevice {};

TEST_P(Plans, PassesAndReuseOfMemoryChangeNoResult) {
  const auto backend = detail::make_backend(device(), {.deterministic = true});
  const unsigned seeds = device() == Device::cpu() ? 300 : 12;  // On a GPU each tangle compiles kernels of its own.
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const auto assignments = tangle(seed, device());
    const HostTensor plain = run(*backend, assignments, {.passes = false, .reuse_memory = false});
    ASSERT_TRUE(close_to(run(*backend, assignments, {.poison = true}), plain, 1e-4)) << "seed " << seed;
  }
}

TEST_P(Plans, PoolingGoesIntoBatchNormBothWaysAndChangesNoResult) {
  const auto backend = detail::make_backend(device(), {.deterministic = true});
  for (const std::int64_t channels : {3, 8, 40}) {
    for (const auto [side, window, stride, padding] :
         {std::array{6, 2, 2, 0}, {7, 2, 2, 0}, {8, 3, 2, 1}, {5, 3, 1, 1}}) {
      const Tensor x = slot(1, 0, {3, side, side, channels}, device());
      const Tensor weight = slot(1, x.size(), {channels}, device());  // Half of them negative.
      const Tensor bias = slot(1, x.size() + channels, {channels}, device());
      const Tensor normalised = batch_norm(permute(x * 2 + 5, {0, 3, 1, 2}), weight, bias).output;
      const Tensor y = permute(max_pool2d(relu(normalised), window, {stride, padding}), {0, 2, 3, 1});
      const std::vector<Tensor> slopes = gradients(sum(square(y - 1)), {x, weight, bias});
      const std::vector<detail::Assignment> both{{slot(1, x.size() + (2 * channels), y.shape(), device()), y},
                                                 {x, slopes[0]},
                                                 {weight, slopes[1]},
                                                 {bias, slopes[2]}};
      EXPECT_THAT(kernels_of(detail::optimize(both)),
                  ::testing::IsSupersetOf({"batch_norm+relu+max_pool", "batch_norm_gradient+relu+max_pool"}));
      const std::int64_t floats = x.size() + (2 * channels) + y.size();
      for (const auto assignments : {std::span(both), std::span(both).first(1)}) {
        const HostTensor plain = run(*backend, assignments, {.passes = false, .reuse_memory = false}, floats);
        EXPECT_TRUE(close_to(run(*backend, assignments, {.poison = true}, floats), plain, 1e-5))
            << channels << " channels, side " << side;
      }
    }
  }
}

TEST_P(Plans, AResidualOutOfAlignmentChangesNoGradientOfBatchNorm) {
  const auto backend = detail::make_backend(device(), {.deterministic = true});
  const Tensor x = slot(1, 0, {4, 8}, device());
  const Tensor weight = slot(1, 32, {8}, device());
  const Tensor y = relu(batch_norm(x, weight, weight).output + slot(1, 41, {4, 8}, device()));
  const std::vector<detail::Assignment> slope{{slot(1, 96, {4, 8}, device()), gradients(sum(square(y - 1)), {x})[0]}};
  EXPECT_THAT(kernels_of(detail::optimize(slope)), ::testing::Contains("batch_norm_gradient+add+relu"));
  EXPECT_TRUE(close_to(run(*backend, slope, {.poison = true}), run(*backend, slope, {.passes = false}), 1e-5));
}

// Each shard's part of the gradient's norm is written at a place of its own.
TEST_P(Plans, ASumHasTheSameBytesWhereverItIsWritten) {
  manual_seed(0);
  const Tensor x(randn({512, 1024}).read(), device());
  for (const int dim : {0, 1}) {
    const auto written_at = [&](std::int64_t offset) {
      const Tensor all(concat({zeros({offset}, {device()}), sum(x, {dim})}, 0).read());
      return slice(all, 0, offset, all.size()).read();
    };
    EXPECT_TRUE(written_at(3) == written_at(8)) << "along dimension " << dim;
  }
}

// An average of the weights, or a recomputation, changes which results share a kernel.
TEST_P(Plans, WhereBytesMustAgreeAResultIsTheSameWhateverIsFusedWithIt) {
  manual_seed(0);
  const Tensor x((rand({1 << 20}) + 0.5).read(), device());
  for (const bool is_exact : {false, true}) {
    detail::Executor executor(detail::make_backend(device(), {.deterministic = is_exact}));
    const auto computed = [&](bool keeps_product) {
      const detail::Trace trace;
      const Tensor product = x * x;
      const Tensor y = cast((product + x) / sqrt(x), DType::bf16);
      std::vector<detail::Assignment> results{{detail::placeholder(detail::slot::results, 0, y.type(), device()), y}};
      if (keeps_product) results.push_back({slot(detail::slot::results, x.size(), x.shape(), device()), product});
      detail::Program program = detail::optimize(results);
      program.reproducible = !is_exact;
      const detail::Memory memory = executor.zeroed(2 * x.type().bytes());
      const auto plan = executor.plan(std::move(program));
      plan->run(executor.slots({{detail::slot::results, memory.get()}}), plan->whole());
      HostTensor result(y.type());
      executor.backend().download(result.bytes(), memory.get());
      return result;
    };
    EXPECT_TRUE(computed(false) == computed(true)) << (is_exact ? "under exact" : "in an update");
  }
}

TEST_P(Plans, AnOpDoesNotTakeInTheSumOfTwoOfItsOwnResults) {
  const auto backend = detail::make_backend(device(), {.deterministic = true});
  const Tensor x = slot(1, 0, {1, 32}, device());
  const Tensor y = layer_norm(x, slot(1, 32, {32}, device()), flatten(x));  // x has a gradient as input and as bias.
  const std::vector<detail::Assignment> slope{{slot(1, 64, {1, 32}, device()), gradients(sum(square(y)), {x})[0]}};
  EXPECT_TRUE(close_to(run(*backend, slope, {.reuse_memory = false, .poison = true}),
                       run(*backend, slope, {.passes = false}), 1e-5));
}

TEST_P(Plans, CheckpointsChangeNoGradientUnderDropout) {
  const auto slope = [&](bool checkpointed) {
    manual_seed(0);
    const Tensor x = randn({2, 2, 8, 8}, {device()});
    const auto block = [&] { return dropout(tanh(attention(x, x, x, {.causal = true, .dropout = 0.25})), 0.25); };
    return gradients(sum(square(checkpointed ? checkpoint(block) : block())), {x})[0].read();
  };
  EXPECT_TRUE(close_to(slope(true), slope(false), 1e-5));
}

TROUPE_ON_EVERY_DEVICE(Plans);

TEST(Passes, AnOptimizerBecomesOneKernelForItsScalarsAndOneInPlace) {
  const Tensor parameter = slot(1, 0, {64});
  std::array state{slot(2, 0, {64}), slot(2, 64, {64})};
  const auto before = state;
  const Tensor updated = optim::adamw()->update(parameter, slot(3, 0, {64}), state, {slot(4, 0, {}), slot(4, 1, {})});
  const detail::Program program = detail::optimize(
      std::array<detail::Assignment, 3>{{{parameter, updated}, {before[0], state[0]}, {before[1], state[1]}}});
  ASSERT_EQ(program.instructions.size(), 2);
  EXPECT_EQ(program.instructions[1].outputs.size(), 3);
}

TEST(Passes, ChannelsStayLastBetweenConvolutions) {
  const Tensor weight = permute(slot(1, 0, {8, 3, 3, 8}), {0, 3, 1, 2});
  const Tensor scale = slot(1, 1024, {8});
  const Tensor x = permute(slot(2, 0, {2, 4, 4, 8}), {0, 3, 1, 2});
  const Tensor y =
      conv2d(tanh(relu(batch_norm(conv2d(x, weight, {}, {.padding = 1}), scale, scale).output + x)), weight);
  const auto program =
      detail::optimize(std::array{detail::Assignment{slot(3, 0, {2, 2, 2, 8}), permute(y, {0, 2, 3, 1})}});
  EXPECT_THAT(kernels_of(program), ElementsAre("conv2d", "batch_norm+add+relu", "tanh", "conv2d"));
}

TEST(Passes, ARunningSumIsInItsSlotFromItsFirstTerm) {
  const Tensor x = slot(1, 0, {64, 64});
  Tensor sum = matmul(x, x);
  for (int i = 0; i < 2; ++i) sum = sum + matmul(x, x);
  const detail::Program program = detail::optimize(std::array{detail::Assignment{slot(2, 0, {64, 64}), sum}});
  EXPECT_THAT(kernels_of(program), ElementsAre("matmul", "matmul+add", "matmul+add"));
  EXPECT_EQ(lay_out(program, std::vector<std::size_t>(3), true).bytes, 0);
}

TEST(Passes, ASliceThatIsNeededMuchLaterDoesNotKeepItsWhole) {
  const Tensor weight = slot(1, 0, {1024, 1024});
  const auto parts = split(matmul(slot(2, 0, {2048, 1024}), slot(3, 0, {1024, 4096})), {3072, 1024}, 1);
  Tensor x = matmul(parts[0], slot(4, 0, {3072, 1024}));
  for (int i = 0; i < 40; ++i) x = matmul(x, weight);
  const detail::Program program = detail::optimize(std::array{detail::Assignment{slot(5, 0, x.shape()), x * parts[1]}});
  EXPECT_EQ(kernels_of(program).at(2), "copy");
  EXPECT_TRUE(program.whole(program.instructions.back().inputs.at(1)));
}

TEST(Arena, AChainNeedsRoomForTwoOfItsLinks) {
  Tensor x = slot(1, 0, {64, 64});
  for (int i = 0; i < 10; ++i) x = tanh(matmul(x, x));
  const detail::Program program = detail::optimize(std::array{detail::Assignment{slot(2, 0, {64, 64}), x}});
  const std::vector<std::size_t> no_scratch(program.instructions.size());
  EXPECT_EQ(lay_out(program, no_scratch, true).bytes, 2 * x.type().bytes());
  EXPECT_EQ(lay_out(program, no_scratch, false).bytes, 19 * x.type().bytes());
}

}  // namespace
}  // namespace troupe::testing
