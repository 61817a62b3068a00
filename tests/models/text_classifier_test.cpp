#include "troupe/models/text_classifier.hpp"

#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class TextClassifiers : public OnDevice {};

TEST_P(TextClassifiers, GiveTheSameLogitsWithAnyPadding) {
  const models::TextClassifier model(
      {.vocabulary = 9, .context = 6, .layers = 2, .heads = 2, .width = 16, .classes = 3, .dropout = 0.5});
  manual_seed(0);
  NamedTensors state = model.state();  // As they start, the branches add nothing.
  for (auto& [name, values] : state)
    values = HostTensor((randn(values.type().shape) * 0.3).to_vector(), values.type().shape);
  model.load_state(state);
  model.to(device());
  model.train(false);
  const auto logits = [&](const std::vector<std::int32_t>& tokens) {
    return HostTensor(model(Tensor(tokens, {1, std::ssize(tokens)}, device())).to_vector(), {1, 3});
  };
  EXPECT_TRUE(close_to(logits({4, 8, 2, 0, 0, 0}), logits({4, 8, 2}), 1e-4));
  EXPECT_FALSE(close_to(logits({4, 8, 2, 1, 0, 0}), logits({4, 8, 2}), 1e-2));
}

TEST_P(TextClassifiers, LearnWhatOnlyTheOrderOfWordsTells) {
  const test::ScratchFolder folder;
  std::string table = "text,y\n";
  for (int i = 0; i < 20; ++i) {  // So few texts, so often, are on both sides of the split.
    table += "dog bites man,usual\nman bites dog,news\nthe dog bites the man,usual\nthe man bites the dog,news\n";
  }
  const auto file = folder.write("t.csv", table);
  for (const char* precision : {"f32", "bf16"}) {
    Trainer trainer(jobs::builtin_task,
                    fmt::format(R"(
                      model = {{kind = "text-classifier", layers = 1, heads = 2, width = 32, context = 8, dropout = 0.05}}
                      data = {{kind = "csv", path = '{0}', valid = 0.2, text = "text", label = "y"}}
                      optimizer = {{lr = 5e-3}}
                      train = {{steps = 150, batch = 64, precision = "{1}"}})",
                                file.string(), precision),
                    device());
    for (std::int64_t step = 1; step <= 150; ++step) trainer.train(Step{step});
    EXPECT_EQ(trainer.evaluate().at("accuracy"), 1) << precision;
  }
}

TROUPE_ON_EVERY_DEVICE(TextClassifiers);

}  // namespace
}  // namespace troupe::testing
