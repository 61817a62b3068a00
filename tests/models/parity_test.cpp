// The models against transformers' and torchvision's; tests/reference/models.py has their side.

#include <cmath>
#include <numeric>

#include "tests/models/gradients.hpp"
#include "tests/models/pattern.hpp"

namespace troupe::testing {
namespace {

models::Decoder language_model(const std::string& kind, bool checkpoint_blocks = false) {
  const std::string sizes =
      kind == "gpt2" ? "heads = 2, width = 16" : "heads = 4, width = 32, kv_heads = 2, hidden = 40";
  const models::Decoder model = jobs::builtin_language_model(
      Config::parse("model = {kind = '" + kind + "', vocab = 37, context = 16, layers = 2, " + sizes +
                    "}\ntrain.gradient_checkpointing = " + (checkpoint_blocks ? "true" : "false")));
  model.load_state(with_prefix(reference("models"), kind + ".state."));
  return model;
}

class Models : public OnDevice {
 protected:
  static void check_language_models(const std::string& precision, bool checkpoint_blocks = false) {
    for (const std::string kind : {"gpt2", "llama"}) {
      const NamedTensors expected = with_prefix(reference("models"), kind + ".");
      const auto model = language_model(kind, checkpoint_blocks);
      const Task task{
          model,
          {rows_of(expected.at("inputs"), expected.at("targets"), {0, 1, 2})},
          [](const auto& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
      const auto [loss, gradients] = loss_and_gradients(task, 3, precision, device());
      EXPECT_NEAR(loss, expected.at("loss").values<float>()[0], precision == "f32" ? 1e-4 : 0x1p-7) << kind;
      for (const auto& [name, gradient] : with_prefix(expected, "gradient.")) {
        if (precision == "f32") {
          EXPECT_TRUE(close_to(gradients.at(name), gradient, 1e-4)) << kind << " " << name;
        } else {  // The yardstick is the error of PyTorch's own bf16.
          const float error = sqrt(sum(square(Tensor(gradients.at(name)) - Tensor(gradient)))).item();
          EXPECT_LT(error, 2 * expected.at("bf16_error." + name).values<float>()[0]) << kind << " " << name;
        }
      }
    }
  }

  static void check_resnet(int depth, bool checkpoint_blocks) {
    const models::ResNet model({.depth = depth, .classes = 5, .checkpoint_blocks = checkpoint_blocks});
    for (const auto& [name, parameter] : model.parameters()) {
      const Shape& shape = parameter.shape();
      const std::int64_t size = element_count(shape);
      const std::int64_t fan_in = size / shape[0];
      parameter.set({shape.size() > 1 ? pattern(size, 1 / std::sqrt(fan_in))
                                      : pattern(size, 0.125, name.ends_with("weight") ? 0.25 : 2),
                     shape});
    }
    const Shape images{2, 3, 64, 64};
    const Task task{
        model,
        {rows_of({pattern(element_count(images)), images}, {std::vector{1, 4}, {2}}, {0, 1})},
        [](const auto& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
    const auto [loss, gradients] = loss_and_gradients(task, 2, "f32", device());

    const NamedTensors expected = with_prefix(reference("models"), "resnet" + std::to_string(depth) + ".");
    EXPECT_NEAR(loss, expected.at("loss").values<float>()[0], 1e-4);
    EXPECT_EQ(gradients.size(), expected.size() - 1);
    for (const auto& [name, summary] : with_prefix(expected, "gradient.")) {
      const auto gradient = gradients.at(name).values<float>();
      const std::vector<float> probe = pattern(std::ssize(gradient));
      const double product = std::inner_product(gradient.begin(), gradient.end(), probe.begin(), 0.0);
      EXPECT_NEAR(product, summary.values<float>()[0], (1e-3 * summary.values<float>()[1]) + 1e-6) << name;
    }
  }
};

TEST_P(Models, LanguageModelsMatchTransformers) {
  const PlannedWith options({.poison = true});
  check_language_models("f32");
}

TEST_P(Models, LanguageModelsMatchWithCheckpointsAndTheirHeadInChunks) {
  const PlannedWith options({.poison = true, .most_logits = 600});
  check_language_models("f32", true);
}

TEST_P(Models, LanguageModelsMatchInBf16) {
  const PlannedWith options({.poison = true, .most_logits = 600});
  check_language_models("bf16");
}

TEST_P(Models, ResNetsMatchTorchvision) {
  const PlannedWith options({.poison = true});
  check_resnet(18, true);
  check_resnet(50, false);
}

TROUPE_ON_EVERY_DEVICE(Models);

TEST(RandomTokens, AFractionIsHeldOutAsOfOtherData) {
  const Config config = Config::parse("model.kind = 'gpt2'\ndata = {kind = 'random', valid = 0.25}");
  const Outline outline = jobs::builtin_task(config).workload(config)->outline();
  EXPECT_EQ(outline.train_samples, 3 * outline.valid_samples);
}

}  // namespace
}  // namespace troupe::testing
