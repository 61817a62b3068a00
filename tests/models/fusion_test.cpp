// Pins the kernels of a training step, so that a lost fusion fails the build.

#include <fmt/ranges.h>

#include "tests/library/fixtures.hpp"
#include "tests/models/training_step.hpp"

namespace troupe::testing {
namespace {

using ::testing::HasSubstr;

std::string kernels(const std::string& settings) {
  return fmt::format("{}", fmt::join(kernels_of(training_step(settings)), " "));
}

TEST(Fusion, AGpt2BlockNeedsNoCopyCastOrAddOfItsOwn) {
  const std::string step = kernels("model = {kind = 'gpt2', layers = 1}");
  EXPECT_THAT(
      step,
      HasSubstr("layer_norm matmul+bias attention matmul+bias+add layer_norm matmul+bias gelu_tanh matmul+bias+add"));
  EXPECT_THAT(
      step,
      HasSubstr(
          "sum matmul matmul mul+mul+add+mul+sigmoid+gelu_tanh_slope+mul sum matmul matmul layer_norm_gradient+add "
          "| sum matmul matmul attention_gradient sum matmul matmul layer_norm_gradient+add sum "
          "embedding_gradient+add"));
}

TEST(Fusion, ALlamaBlockCopiesNothing) {
  const detail::Program step = training_step("model = {kind = 'llama', layers = 1, kv_heads = 2}");
  int chains = 0;
  for (const detail::Instruction& instruction : step.instructions) {
    const std::string name = instruction.op->name();
    EXPECT_NE(name, "copy") << describe(instruction);
    chains += name.find("mul+") == 0 || name.find("+mul") != std::string::npos ? 1 : 0;
  }
  EXPECT_EQ(chains, 5) << "the rotation of q and of k, both ways, and SwiGLU's gradient";
}

TEST(Fusion, MatricesThatAreMultipliedAsOneGetTheirGradientFromOneProductInF32) {
  const detail::Program step = training_step("model = {kind = 'llama', layers = 1}");
  for (const detail::Instruction& instruction : step.instructions) {
    const detail::View& result = instruction.outputs.front().view;
    EXPECT_FALSE(instruction.op->name() == "cast" && result.dtype == DType::f32 && result.rank() == 2)
        << describe(instruction);
  }
}

TEST(Fusion, ALargeBlockHasItsActivationAndItsLossInItsProducts) {
  const PlannedWith always({.always_fuse = true, .most_logits = 1 << 16});
  EXPECT_THAT(
      kernels_of(training_step("model = {kind = 'llama', layers = 1}\nlora.rank = 8")),
      ::testing::IsSupersetOf({"matmul | matmul+add | swiglu", "matmul | matmul+add | add", "matmul | cross_entropy",
                               "matmul | matmul+add | sigmoid+sub+mul+add+mul+mul+mul+mul+mul"}));
}

TEST(Fusion, CheckpointsAndAChunkedHeadSaveMemory) {
  const auto arena = [](const std::string& settings) { return arena_bytes(training_step(settings)); };
  const std::string deep = "model = {kind = 'gpt2', layers = 12}\n";
  EXPECT_LT(arena(deep + "train.gradient_checkpointing = true"), arena(deep) / 4);

  const std::string wide = "model = {kind = 'gpt2', layers = 1, width = 16, vocab = 8192}";
  const std::size_t whole = arena(wide);
  const PlannedWith options({.most_logits = std::int64_t{8192} * 64});
  EXPECT_LT(arena(wide), whole / 4);
}

}  // namespace
}  // namespace troupe::testing
