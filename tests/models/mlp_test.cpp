#include <fmt/format.h>

#include "tests/core/fixtures.hpp"
#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

class Mlps : public OnDevice {};

TEST_P(Mlps, LearnEachOfManyCategoriesInAnyPrecision) {
  constexpr int shops = 1200;
  std::string table = "shop,y\n";
  for (int i = 0; i < 2 * shops; ++i) table += fmt::format("shop {:04},{}\n", i % shops, i % 2);
  const test::ScratchFolder folder;
  const auto file = folder.write("t.csv", table);
  const auto valid = folder.write("v.csv", table.substr(0, table.find("shop 1199")));
  for (const char* precision : {"f32", "bf16"}) {
    Trainer trainer(jobs::builtin_task,
                    fmt::format(R"(
                      model = {{kind = "mlp", hidden = [8]}}
                      data = {{kind = "csv", path = '{}', valid = '{}', label = "y"}}
                      optimizer = {{lr = 0.03}}
                      train = {{steps = 40, batch = 600, precision = "{}"}})",
                                file.string(), valid.string(), precision),
                    device());
    EXPECT_EQ(trainer.workload().outline().model.at("embeddings.0.weight").shape, (Shape{shops + 1, 32}));
    for (std::int64_t step = 1; step <= 40; ++step) trainer.train(Step{step});
    EXPECT_EQ(trainer.evaluate().at("accuracy"), 1) << precision;
  }
}

// Of 0, 0, 0, 2 and 6 the quartiles are 0, 0, 0, 2 and 6, so the first two bins have no width.
TEST_P(Mlps, EmbedANumberByHowFarThroughEachQuantileItLies) {
  const HostTensor table(std::vector<float>{9, 6, 9, 0, 9, 0, 9, 2, 9, 0}, {5, 2});
  const nn::Module model;
  const models::NumberEmbedding numbers(model, "numbers", {1}, 4, 5);
  numbers.fit(*rows_of(table, table, {0, 1, 2, 3, 4}));
  model.parameters().at("numbers.weight").set(reshape(one_hot(arange(5, {Device::cpu(), DType::i32}), 5), {1, 5, 5}));
  model.to(device());
  const Tensor x(std::vector<float>{7, 4, 8, -1e6}, {2, 2}, device());
  const std::vector<float> expected{4 / std::sqrt(1 + (16.F / 9)), 0, 0, 0.5, 0, 7, -3, 0, 0, -0.5, -0.5, 8};
  EXPECT_TRUE(close_to(numbers(x).read(), HostTensor(expected, {2, 6}), 1e-5));
}

TEST_P(Mlps, AnswerWithTheMeanOfMembersThatAreEachAPlainMlp) {
  const models::Mlp ensemble({.inputs = 3, .hidden = {5}, .outputs = 2, .members = 4});
  ensemble.to(device());
  const Tensor x(std::vector<float>{1, -2, 3, 0.5, 0, -1}, {2, 3}, device());
  const auto weights = ensemble.parameters();
  std::vector<Tensor> members;
  for (std::int64_t i = 0; i < 4; ++i) {
    const auto own = [&](const char* name, std::int64_t rows) {
      return slice(weights.at(name), 0, i * rows, (i + 1) * rows);
    };
    const Tensor hidden =
        relu(linear(x * own("scales", 1), weights.at("hidden.0.weight"), weights.at("hidden.0.bias")));
    members.push_back(linear(hidden, own("head.weight", 2), own("head.bias", 2)));
  }
  EXPECT_TRUE(close_to(ensemble(x).read(), stack(members, 1).read(), 1e-5));
  ensemble.train(false);
  EXPECT_TRUE(close_to(ensemble(x).read(), mean(stack(members), {0}).read(), 1e-5));
}

// Beside the outlier, standardising leaves the other values within a thousandth of a deviation of each other.
TEST_P(Mlps, WithBinsLearnStepsInAColumnThatHasAnOutlier) {
  std::string table = "amount,y\n1e7,0\n";
  for (int i = 0; i < 400; ++i) table += fmt::format("{}.5,{}\n", i * 7 % 400, i * 7 % 400 / 100 % 2);
  const test::ScratchFolder folder;
  const auto accuracy = [&, file = folder.write("t.csv", table)](int bins) {
    Trainer trainer(jobs::builtin_task,
                    fmt::format(R"(
                      model = {{kind = "mlp", hidden = [16], bins = {}, members = 4}}
                      data = {{kind = "csv", path = '{}', valid = 0.2, label = "y"}}
                      optimizer = {{lr = 0.01, ema = 0.99}}
                      train = {{steps = 60, batch = 64}})",
                                bins, file.string()),
                    device());
    for (std::int64_t step = 1; step <= 60; ++step) trainer.train(Step{step});
    return trainer.evaluate().at("accuracy");
  };
  EXPECT_GT(accuracy(16), 0.9);
  EXPECT_LT(accuracy(0), 0.7);
}

TROUPE_ON_EVERY_DEVICE(Mlps);

}  // namespace
}  // namespace troupe::testing
