#include <fmt/format.h>

#include <random>

#include "tests/library/fixtures.hpp"
#include "tests/models/training_step.hpp"
#include "troupe/train/detail/sharded_program.hpp"

namespace troupe::testing {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Not;

Tensor in_slot(int number, std::int64_t offset, const Shape& shape, Device device = {}) {
  return detail::apply(detail::Placeholder(number, offset), {}, {DType::f32, shape}, device);
}

/// The names of the kernels that `program` runs more often than `plain` does.
std::vector<std::string> added_kernels(const detail::Program& program, const detail::Program& plain) {
  std::vector<std::string> all = kernels_of(program);
  std::vector<std::string> before = kernels_of(plain);
  std::ranges::sort(all);
  std::ranges::sort(before);
  std::vector<std::string> added;
  std::ranges::set_difference(all, before, std::back_inserter(added));
  return added;
}

constexpr std::int64_t web_floats = 512;

/// A seeded web of ops over four [8, 16] tensors in slot 1, each of which is then replaced by way of its gradient.
std::vector<detail::Assignment> web(unsigned seed, Device device) {
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  for (std::int64_t offset = 0; offset < web_floats; offset += 128)
    inputs.push_back(in_slot(1, offset, {8, 16}, device));
  std::vector<Tensor> pool = inputs;
  const auto any = [&] { return pool[random() % pool.size()]; };
  for (int i = 0; i < 24; ++i) {
    const Tensor a = pool.back();
    const Tensor b = any();
    const Tensor c = any();
    const Tensor heads = reshape(a, {1, 2, 8, 8});
    const std::array choices{tanh(a * b),
                             a - mean(square(b), {1}, true),
                             layer_norm(a, mean(b, {0}), mean(c, {0})),
                             relu(batch_norm(a, mean(b, {0}), mean(c, {0}), 1).output + c),
                             dropout(sigmoid(a), 0.25),
                             reshape(attention(heads, heads, heads, {.causal = true}), {8, 16}),
                             reshape(transpose(a, 0, 1), {8, 16}),
                             concat({tanh(slice(a, 1, 8, 16)), slice(b, 1, 0, 8)}, 1),
                             concat({matmul(slice(a, 1, 0, 8), slice(b, 1, 0, 8)) / 8, slice(-c, 1, 0, 8)}, 1),
                             checkpoint([&] { return sigmoid(matmul(a, matmul(transpose(b, 0, 1), c)) / 64); }),
                             c + matmul(tanh(matmul(a, transpose(b, 0, 1))), c) / 8};
    pool.push_back(choices[random() % choices.size()]);
  }
  const std::vector<Tensor> slopes = gradients(sum(tanh(pool.back() * inputs[0] * inputs[1] * inputs[2])), inputs);
  return {{inputs[0], slopes[0]}, {inputs[1], inputs[1] + slopes[1]}, {inputs[2], slopes[2]}, {inputs[3], any()}};
}

std::vector<std::byte> slot_after(detail::Backend& backend, const detail::Program& program, const HostTensor& before) {
  detail::Plan plan(backend, program);
  const detail::Memory arena = backend.allocate(plan.arena_bytes());
  const detail::Memory state = backend.allocate(before.bytes().size());
  backend.upload(state.get(), before.bytes());
  plan.run(std::array<void*, 2>{arena.get(), state.get()}, plan.whole());
  std::vector<std::byte> after(before.bytes().size());
  backend.download(after, state.get());
  return after;
}

class Recomputation : public OnDevice {};

TEST_P(Recomputation, ChangesNoByteOfARandomGraph) {
  const PlannedWith poison({.poison = true});
  const auto backend = detail::make_backend(device(), {.deterministic = true});
  const unsigned seeds = device() == Device::cpu() ? 100 : 4;  // On a GPU each web compiles kernels of its own.
  unsigned smaller = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    manual_seed(seed);
    const HostTensor values = randn({web_floats}).read();
    const auto assignments = web(seed, device());
    const detail::Program plain = detail::optimize(assignments);
    const std::vector<std::byte> expected = slot_after(*backend, plain, values);
    for (const std::size_t budget : {arena_bytes(plain) * 3 / 4, std::size_t{1}}) {
      const detail::Program program = detail::optimize(assignments, {}, budget);
      ASSERT_TRUE(slot_after(*backend, program, values) == expected) << "seed " << seed << ", budget " << budget;
      smaller += arena_bytes(program) < arena_bytes(plain) ? 1 : 0;
    }
  }
  EXPECT_GT(smaller, seeds) << "most of them have something to drop";
}

// Five samples in twos have a micro-batch that adds to the gradients, and a short one.
TEST_P(Recomputation, ChangesNoByteOfAModelsGradientsOrStatistics) {
  const PlannedWith chunked({.poison = true, .most_logits = 1024});
  const std::string text = "layers = 3, width = 32, heads = 2, context = 16, vocab = 64}\n";
  const std::string wide = "model = {kind = 'llama', layers = 2, width = 128, heads = 2, context = 16, vocab = 64}\n";
  const std::pair<std::string, std::string> cases[] = {
      {"model = {kind = 'gpt2', dropout = 0.1, " + text, "bf16"},
      {"model = {kind = 'gpt2', " + text, "bf16"},
      {"model = {kind = 'llama', " + text, "f32"},
      {"model = {kind = 'llama', " + text, "bf16"},
      {"lora.rank = 4\nmodel = {kind = 'llama', " + text, "bf16"},
      {wide, "fp8"},
      {"lora.rank = 4\n" + wide, "fp8"},
      {"model = {kind = 'resnet', depth = 18, width = 8, classes = 4}\n", "bf16"}};
  for (const auto& [model, precision] : cases) {
    SCOPED_TRACE(precision);
    const Config config = Config::parse(
        fmt::format("{}data.kind = 'random'\ntrain = {{batch = 5, micro_batch = 2, exact = true, precision = '{}'}}",
                    model, precision));
    const auto workload = jobs::builtin_task(config).workload(config);
    Job job = Job::read(config);
    job.train.sharding = {Job::Strategy::allreduce, 1};
    const auto gradients_within = [&](std::size_t budget) {
      job.train.sharding.activation_budget = budget;
      const auto replica = workload->make_replica(job, {.device = device()});
      for (std::int64_t index = 0; index < 3; ++index) replica->accumulate({Step{1}, index}, {.add = index > 0}, {});
      replica->synchronize();
      return detail::make_backend(device(), {})->digest(replica->buffer(0));
    };
    const std::uint64_t expected = gradients_within(0);
    EXPECT_EQ(gradients_within(0), expected) << model;
    EXPECT_EQ(gradients_within(1), expected) << model;
    EXPECT_GT(workload->memory(job, 1).value().recomputation, 0) << model;
  }
}

TROUPE_ON_EVERY_DEVICE(Recomputation);

const std::string large_llama =
    "model = {kind = 'llama', layers = 12, width = 2048, hidden = 8192, heads = 16, kv_heads = 4, context = 2048}\n";
const std::string large_gpt2 =
    "model = {kind = 'gpt2', layers = 12, width = 1024, heads = 8, context = 1024, dropout = 0.1}\n";

TEST(ABudget, ThatAllFitsInChangesNothing) {
  const detail::Program plain = training_step(large_llama);
  const detail::Program program = training_step(large_llama, arena_bytes(plain));
  EXPECT_EQ(kernels_of(program), kernels_of(plain));
  EXPECT_EQ(program.recomputation, 0);
}

TEST(ABudget, IsMetWithLittleToSpareAndMoreWorkTheSmallerItIs) {
  for (const std::string& model : {large_llama, large_gpt2}) {
    const auto all = static_cast<double>(arena_bytes(training_step(model)));
    double work = 0;
    for (const double share : {0.9, 0.7, 0.5, 0.3}) {
      const detail::Program program = training_step(model, static_cast<std::size_t>(share * all));
      // The arena has gaps, and what is dropped comes in pieces.
      EXPECT_NEAR(static_cast<double>(arena_bytes(program)) / all, share, 0.04) << model;
      EXPECT_GT(program.recomputation, std::exchange(work, program.recomputation));
    }
    EXPECT_LT(work, 1.0 / 3) << "less than a second forward pass";
  }
}

TEST(ABudget, TakesTheCheapOpsBeforeAnyProduct) {
  const detail::Program plain = training_step(large_llama);
  const auto is_product = ::testing::ContainsRegex("matmul|attention");
  EXPECT_THAT(added_kernels(training_step(large_llama, arena_bytes(plain) * 3 / 4), plain),
              ::testing::AllOf(Not(IsEmpty()), Each(Not(is_product))));
  EXPECT_THAT(added_kernels(training_step(large_llama, arena_bytes(plain) / 2), plain),
              ::testing::Contains(is_product));
}

TEST(ABudget, GetsAsFarAsCheckpointsOfEachBlockDo) {
  for (const std::string& model : {large_llama, large_gpt2}) {
    EXPECT_LE(arena_bytes(training_step(model, 1)),
              arena_bytes(training_step(model + "train.gradient_checkpointing = true")));
  }
}

// At this budget a full micro-batch computes several blocks at once, and so gathers their weights a third time.
TEST(ABudget, LeavesAShortMicroBatchAbleToFollowTheGathersOfAFullOne) {
  const detail::Tracer tracer =
      tracer_for("model = {kind = 'llama', layers = 32, width = 4096, hidden = 14336, heads = 32, context = 4096}",
                 std::size_t{6} << 30);
  const detail::Program full = tracer.accumulate(4, false);
  const detail::WeightGroups groups(tracer.layout(), {&full});
  const auto order = order_transfers(full, groups, tracer.layout());
  const auto sharded_bytes = [&](std::int64_t samples) {
    return arena_bytes(shard_program(tracer.accumulate(samples, false), order, groups, tracer.layout()).program);
  };
  for (const std::int64_t samples : {1, 2, 3}) EXPECT_LE(sharded_bytes(samples), sharded_bytes(4)) << samples;
}

// With every eighth of 64 links kept, and the seven between two of them computed at once, that is 15 and a gradient.
TEST(ABudget, BringsAChainWithoutBlocksDownToTwiceTheRootOfItsLength) {
  const Tensor weight = in_slot(1, 0, {16, 16});
  Tensor x = in_slot(2, 0, {4096, 16});
  for (int i = 0; i < 64; ++i) x = tanh(matmul(x, weight));
  const std::array slope{detail::Assignment{weight, gradients(sum(x), {weight})[0]}};
  EXPECT_GE(arena_bytes(detail::optimize(slope)), 64 * x.type().bytes());
  EXPECT_LE(arena_bytes(detail::optimize(slope, {}, 1)), 17 * x.type().bytes());
}

}  // namespace
}  // namespace troupe::testing
