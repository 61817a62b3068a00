// Published models against their own libraries' logits, which tests/reference/pretrained.py took. Nothing is fetched:
// a model that is not in the Hugging Face cache is skipped.

#include <cmath>

#include "tests/library/fixtures.hpp"
#include "tests/models/pattern.hpp"
#include "troupe/hub/detail/hub.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::testing {
namespace {

class Pretrained : public OnDevice {
 protected:
  static std::optional<std::filesystem::path> cached(const std::string& name) {
    setenv("HF_HUB_OFFLINE", "1", 1);
    try {
      return detail::resolve_hub_model(name);
    } catch (const InputError&) {
      return {};
    }
  }

  static void expect_logits(const Tensor& logits, const std::string& name, std::int64_t stride) {
    const std::vector<float> ours = logits.to_vector();
    const auto theirs = reference("pretrained").at(name + ".logits").values<float>();
    const std::int64_t kept = (logits.size(-1) + stride - 1) / stride;
    ASSERT_EQ(std::ssize(theirs), logits.size() / logits.size(-1) * kept);
    double worst = 0;
    for (std::int64_t i = 0; i < std::ssize(theirs); ++i) {
      const double error = std::abs(ours[(i / kept * logits.size(-1)) + (i % kept * stride)] - theirs[i]);
      if (!(error <= worst)) worst = error;
    }
    EXPECT_LT(worst, 1e-3);
    RecordProperty("largest_error", std::to_string(worst));
  }

  static void check_language_model(const std::string& name) {
    const auto folder = cached(name);
    if (!folder) GTEST_SKIP() << "needs a published model in the Hugging Face cache; ./dev round-trip fetches them";
    const HostTensor& tokens = reference("pretrained").at(name + ".tokens");
    EXPECT_THAT(data::Tokenizer::load(*folder).encode("The café on the corner sold 1,024 cups of tea"),
                ::testing::ElementsAreArray(tokens.values<std::int32_t>()));
    const auto model = jobs::builtin_language_model(Config::parse("model.from = '" + name + "'"));
    model.to(device());
    model.train(false);
    expect_logits(model(Tensor(tokens, device())), name, 199);
  }
};

TEST_P(Pretrained, Gpt2GivesTransformersLogits) { check_language_model("openai-community/gpt2"); }
TEST_P(Pretrained, DistilGpt2GivesTransformersLogits) { check_language_model("distilbert/distilgpt2"); }
TEST_P(Pretrained, SmolLm2GivesTransformersLogits) { check_language_model("HuggingFaceTB/SmolLM2-135M-Instruct"); }

TEST_P(Pretrained, ResNet18GivesTorchvisionsLogits) {
  const std::string name = "timm/resnet18.a1_in1k";
  if (!cached(name)) GTEST_SKIP() << "needs a published model in the Hugging Face cache; ./dev round-trip fetches them";
  const Task task = jobs::builtin_task(Config::parse("data.kind = 'random'\nmodel.from = '" + name + "'"));
  const detail::TracedTask& parts = *detail::TracedTask::of(task);
  parts.model.to(device());
  parts.model.train(false);
  const Batch batch{Tensor(pattern(std::int64_t{3} * 224 * 224), {1, 3, 224, 224}, device()),
                    zeros({1}, {device(), DType::i32})};
  expect_logits(parts.forward(batch).logits, name, 1);
}

TROUPE_ON_EVERY_DEVICE(Pretrained);

}  // namespace
}  // namespace troupe::testing
