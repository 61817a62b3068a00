// Whole training steps against PyTorch's, which tests/reference/training.py took.

#include <numeric>

#include "tests/library/first_edition.hpp"
#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

constexpr int steps = 20;
constexpr int batch = 8;

/// The reference's model and data, with the samples placed so that each step draws the reference's batch.
Task reference_task(const Config& config) {
  const NamedTensors& tensors = reference("training");
  Job job = Job::read(config);
  job.train.micro_batch = batch;
  const Timeline timeline(job, std::int64_t{steps} * batch);
  std::vector<std::int64_t> rows(std::size_t{steps} * batch);
  for (int row = 0; row < steps * batch; ++row) rows[timeline.sample(Step{(row / batch) + 1}, row % batch)] = row;
  std::vector<std::int64_t> first_rows(batch);
  std::iota(first_rows.begin(), first_rows.end(), 0);

  const models::Cnn model({.image = {1, 8, 8}, .channels = {8, 16}, .hidden = {16}, .classes = 10});
  model.load_state(with_prefix(tensors, "initial."));
  const auto rows_at = [&](const auto& indices) {
    return rows_of(tensors.at("images"), tensors.at("labels"), indices);
  };
  return {model, {rows_at(rows), rows_at(first_rows)}, [](const auto& net, const Batch& b) {
            return classification(net(b.inputs), b.targets);
          }};
}

const std::string adamw = R"(
  optimizer = {kind = "adamw", lr = 3e-3, betas = [0.9, 0.99], weight_decay = 0.1}
  schedule = {kind = "cosine", min_lr = 1e-4}
  [train]
  steps = 20
  batch = 8
  clip = 2.0
)";

const std::string sgd = R"(
  optimizer = {kind = "sgd", lr = 0.02, momentum = 0.9, weight_decay = 1e-3, nesterov = true}
  schedule = {warmup = 4}
  train = {steps = 20, batch = 8, micro_batch = 3}
)";

class TrainingParity : public OnDevice {
 protected:
  static void check(const std::string& name, const std::string& job) {
    const NamedTensors expected = with_prefix(reference("training"), name + ".");
    const auto log = expected.at("log").values<float>();
    Trainer trainer(reference_task, job, device());
    for (std::int64_t i = 0; i < steps; ++i) {
      const StepResult result = trainer.train(Step{i + 1});
      EXPECT_NEAR(result.loss / log[3 * i], 1, 1e-4) << "step " << i + 1;
      EXPECT_NEAR(result.gradient_norm / log[(3 * i) + 1], 1, 1e-4) << "step " << i + 1;
      EXPECT_NEAR(result.learning_rate / log[(3 * i) + 2], 1, 1e-6) << "step " << i + 1;
    }
    const NamedTensors state = trainer.replica().snapshot().model;
    const NamedTensors final_state = with_prefix(expected, "final.");
    ASSERT_EQ(state.size(), final_state.size());
    for (const auto& [key, values] : final_state) EXPECT_TRUE(close_to(state.at(key), values, 1e-4)) << key;

    const auto scores = trainer.evaluate();
    EXPECT_NEAR(scores.at("loss"), expected.at("scores").values<float>()[0], 1e-4);
    EXPECT_EQ(scores.at("accuracy"), expected.at("scores").values<float>()[1]);
  }
};

TEST_P(TrainingParity, AdamWWithClippingAndACosineMatchesPyTorch) {
  const PlannedWith options({.poison = true});
  check("adamw", adamw);
}

TEST_P(TrainingParity, SgdOverUnevenMicroBatchesMatchesPyTorch) {
  const PlannedWith options({.poison = true});
  check("sgd", sgd);
}

// Steps 1 to 14 are those of the average's start. The log is that of the job without an average.
TEST_P(TrainingParity, TheAverageOfWeightsAndStatisticsMatchesPyTorchsAveragedModel) {
  const PlannedWith options({.poison = true});
  check("ema", R"(
    optimizer = {kind = "sgd", lr = 0.02, momentum = 0.9, weight_decay = 1e-3, nesterov = true, ema = 0.6}
    schedule = {warmup = 4}
    train = {steps = 20, batch = 8, micro_batch = 3})");
}

const std::string plain = "train = {steps = 20, batch = 8}\n";

TEST_P(TrainingParity, AdamOnALineMatchesPyTorch) {
  check("adam", plain + R"(
    optimizer = {kind = "adam", lr = 3e-3, betas = [0.9, 0.5], weight_decay = 0.1, amsgrad = true}
    schedule = {kind = "linear", min_lr = 3e-4})");
}

TEST_P(TrainingParity, RmsPropInStepsMatchesPyTorch) {
  check("rmsprop", plain + R"(
    schedule = {kind = "step", step_size = 7, gamma = 0.5}
    [optimizer]
    kind = "rmsprop"
    lr = 2e-4
    alpha = 0.9
    eps = 1e-4
    weight_decay = 0.01
    momentum = 0.5
    centered = true)");
}

TEST_P(TrainingParity, AdagradFallingExponentiallyMatchesPyTorch) {
  check("adagrad", plain + R"(
    optimizer = {kind = "adagrad", lr = 0.01, lr_decay = 0.1, weight_decay = 0.01, initial_accumulator_value = 0.1}
    schedule = {kind = "exponential", gamma = 0.9})");
}

TEST_P(TrainingParity, MuonWithNoamsScheduleMatchesPyTorch) {
  const PlannedWith options({.poison = true});
  check("muon", plain + R"(
    optimizer = {kind = "muon", lr = 5e-3}
    schedule = {kind = "noam", warmup = 4})");
}

// Under `requires_grad_(False)` a BatchNorm's statistics still move, as they do in a run of the first edition.
TEST_P(TrainingParity, GroupsBesideFrozenParametersInASequenceOfSchedulesMatchPyTorch) {
  const InFirstEdition edition;
  check("groups", plain + R"(
    model.freeze = ["stages", "!stages.1"]
    schedule = {kind = "sequence", phases = ["hold", "fall"], hold = {lr = 1e-3, steps = 6}, fall.kind = "cosine"}
    [optimizer]
    lr = 2e-3
    weight_decay = 1
    groups.norms = {match = "stages.1.norm", lr = 1e-2, weight_decay = 0}
    groups.head = {match = ["head.*"], kind = "sgd", lr = 0.05, momentum = 0.5})");
}

TEST_P(TrainingParity, HoldsWithoutPassesOrReuseOfMemory) {
  const PlannedWith options({.passes = false, .reuse_memory = false, .poison = true});
  check("sgd", sgd);
}

// Rounding sends a run on a path of its own, so the yardstick is how far it sends PyTorch's.
TEST_P(TrainingParity, Bf16StraysAboutAsLittleAsPyTorchsAutocast) {
  const auto exact = reference("training").at("adamw.log").values<float>();
  const auto autocast = reference("training").at("adamw.autocast_log").values<float>();
  Trainer trainer(reference_task, adamw + "precision = \"bf16\"", device());
  double ours = 0;
  double theirs = 0;
  for (std::int64_t i = 0; i < steps; ++i) {
    ours += std::abs(trainer.train(Step{i + 1}).loss - exact[3 * i]);
    theirs += std::abs(autocast[3 * i] - exact[3 * i]);
  }
  EXPECT_GT(ours, 0.01 * theirs) << "this is not bf16";
  EXPECT_LT(ours, 3 * theirs);
}

TROUPE_ON_EVERY_DEVICE(TrainingParity);

}  // namespace
}  // namespace troupe::testing
