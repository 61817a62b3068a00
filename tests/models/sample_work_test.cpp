#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

SampleWork work_of_job(const std::string& job) {
  const Config config = Config::parse("data.kind = 'random'\ntrain.batch = 6\ntrain.micro_batch = 3\n" + job);
  return jobs::builtin_task(config).workload(config)->work(Job::read(config));
}

/// A Llama of two layers. Its vocabulary is large enough for the head to run in chunks.
class WorkOfALlama : public ::testing::Test {
 protected:
  static constexpr double tokens = 512, layers = 2, width = 64, keys = 32, hidden = 96, vocabulary = 131072;
  static constexpr double blocks = layers * width * (width + (2 * keys) + width + (3 * hidden));
  static constexpr double head = width * vocabulary;

  /// A query sees (tokens + 1) / 2 keys on average. There are two products, and four for their gradients.
  static constexpr double attention = layers * 6 * 2 * tokens * width * (tokens + 1) / 2;

  static SampleWork work(const std::string& more = "") {
    return work_of_job(
        R"(
      model.kind = "llama"
      model.layers = 2
      model.heads = 4
      model.kv_heads = 2
      model.width = 64
      model.hidden = 96
      model.context = 512
      model.vocab = 131072
    )" + more);
  }
};

TEST_F(WorkOfALlama, IsSixFlopsForEachWeightAndTokenPlusCausalAttention) {
  EXPECT_EQ(work().tokens, 512);
  EXPECT_EQ(work().flops, (6 * tokens * (blocks + head)) + attention);
}

TEST_F(WorkOfALlama, LeavesOutRecomputation) {
  EXPECT_EQ(work("train.gradient_checkpointing = true").flops, (6 * tokens * (blocks + head)) + attention);
}

TEST_F(WorkOfALlama, HasNoGradientForAFrozenMatrix) {
  // Only the first norm is trained, so the gradient of every matrix's input is needed.
  EXPECT_EQ(work("model.freeze = ['*', '!model.layers.0.input_layernorm']").flops,
            (4 * tokens * (blocks + head)) + attention);
}

TEST(WorkOfAResNet, IsThreeTimesItsPublishedForwardPassLessTheGradientOfTheImage) {
  const SampleWork work = work_of_job("model = {kind = 'resnet', depth = 50}");
  constexpr double forward = 2 * 4.089e9;  // torchvision gives the multiply-adds.
  constexpr double first_layer = 2.0 * 112 * 112 * 64 * 3 * 7 * 7;
  EXPECT_NEAR(work.flops, (3 * forward) - first_layer, 0.001 * work.flops);
  EXPECT_EQ(work.tokens, 0);
}

}  // namespace
}  // namespace troupe::testing
