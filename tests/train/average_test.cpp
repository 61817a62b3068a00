// The average of the weights in one replica. parity_test.cpp holds its values to PyTorch's.

#include <fmt/format.h>

#include "tests/library/fixtures.hpp"

namespace troupe::testing {
namespace {

const std::string averaged_cnn = R"(
  model = {kind = "cnn", channels = [4], hidden = [8]}
  data = {kind = "random", valid = 0.001}
  train.batch = 8
  optimizer.lr = 0.02
)";
const std::string with_ema = "optimizer.ema = 0.9\n";
const std::array averaged_precisions{"", "train.precision = 'bf16'\n",
                                     "train.precision = 'bf16'\noptimizer.precision = 'bf16'\n"};

class Averages : public OnDevice {
 protected:
  static Trainer trainer(const std::string& keys) { return {jobs::builtin_task, averaged_cnn + keys, device()}; }
};

TEST_P(Averages, ChangeNothingOfTrainingHoweverOftenTheyAreEvaluated) {
  for (const char* const precision : averaged_precisions) {
    SCOPED_TRACE(precision);
    Trainer plain = trainer(precision + std::string("train.exact = true\ntrain.micro_batch = 8"));
    Trainer averaging = trainer(with_ema + precision + "train.exact = true\ntrain.micro_batch = 8");
    Trainer unseen = trainer(with_ema + precision + "train.exact = true\ntrain.micro_batch = 8");
    EXPECT_EQ(averaging.evaluate(), plain.evaluate()) << "before a step the average is the first weights";
    for (std::int64_t step = 1; step <= 6; ++step) {
      EXPECT_EQ(averaging.train(Step{step}).loss, plain.train(Step{step}).loss);
      unseen.train(Step{step});
      if (step % 2 == 1) continue;
      EXPECT_NE(averaging.evaluate().at("loss"), plain.evaluate().at("loss"));
    }
    const NamedTensors kept = averaging.replica().snapshot().optimizer;
    EXPECT_EQ(kept, unseen.replica().snapshot().optimizer);
    for (const auto& [name, values] : plain.replica().snapshot().model) EXPECT_EQ(kept.at(name + ".latest"), values);
  }
}

TEST_P(Averages, AreTheModelThatIsSavedAndEvaluated) {
  for (const char* const precision : averaged_precisions) {
    SCOPED_TRACE(precision);
    Trainer averaging = trainer(with_ema + precision);
    for (std::int64_t step = 1; step <= 6; ++step) averaging.train(Step{step});
    const ReplicaState state = averaging.replica().snapshot();

    Trainer plain = trainer(precision);
    plain.replica().restore({state.model, plain.replica().snapshot().optimizer});
    EXPECT_NEAR(averaging.evaluate().at("loss"), plain.evaluate().at("loss"), 1e-5);

    Trainer resumed = trainer(with_ema + precision);
    resumed.evaluate();
    resumed.replica().restore(state);
    EXPECT_NEAR(resumed.evaluate().at("loss"), averaging.evaluate().at("loss"), 1e-5);
    EXPECT_NEAR(resumed.train(Step{7}).loss, averaging.train(Step{7}).loss, 1e-5);
  }
}

// Rounding to the nearest would hold the average where it is, since a step moves it by less than bf16's spacing.
TEST_P(Averages, InBf16FollowWeightsFromWhichTheyDifferLittle) {
  struct Level : nn::Module {
    nn::Parameter level{*this, "level", {4096}, nn::Init::constant(1)};
  };
  const auto rows = rows_of({std::vector<float>{0}, {1, 1}}, {std::vector<float>{0}, {1}}, {0});
  const auto still = [&](const Config& /*config*/) {
    return Task{Level{}, {rows}, [](const Level& net, const Batch& batch) {
                  return Output{sum(net.level.value()), sum(batch.targets + 1)};
                }};
  };
  Trainer trainer(still, "train = {batch = 1, steps = 100}\noptimizer = {lr = 0, precision = 'bf16', ema = 0.99}",
                  device());
  ReplicaState state = trainer.replica().snapshot();
  state.optimizer.at("step") = HostTensor(std::int32_t{10'000});
  state.optimizer.at("level.latest") = full({4096}, 1.125, {Device::cpu(), DType::bf16}).read();
  trainer.replica().restore(state);
  for (std::int64_t step = 1; step <= 100; ++step) trainer.train(Step{step});
  const Tensor average = cast(Tensor(trainer.replica().snapshot().model.at("level")), DType::f32);
  EXPECT_NEAR(mean(average).to_vector()[0], 1.125 - (0.125 * std::pow(0.99, 100)), 1e-3);
}

TROUPE_ON_EVERY_DEVICE(Averages);

MemoryNeeds needs_of_averaged_cnn(const std::string& keys) {
  const Config config = Config::parse(averaged_cnn + keys + "train.micro_batch = 8");
  Job job = Job::read(config);
  job.train.sharding = {Job::Strategy::allreduce, 1};
  return jobs::builtin_task(config).workload(config)->memory(job, 1).value();
}

TEST(AveragedWeights, CountInTheMemoryPlanAndTheCheckpoint) {
  const MemoryNeeds plain = needs_of_averaged_cnn("");
  const MemoryNeeds averaging = needs_of_averaged_cnn(with_ema);
  EXPECT_EQ(averaging.base.optimizer, plain.base.optimizer + plain.base.parameters);
  EXPECT_NEAR(static_cast<double>(averaging.state) / static_cast<double>(plain.state), 4. / 3, 0.02);
}

TEST(AveragedWeights, AreRefusedWithoutADecayOrForAPolicy) {
  const auto with = [](const std::string& job) { return [=] { Trainer(jobs::builtin_task, job, Device::cpu()); }; };
  EXPECT_THAT(with(averaged_cnn + "optimizer.ema = 1"), refuses("optimizer.ema is 1"));
  EXPECT_THAT(with("data = {kind = 'environment', name = 'CartPole-v1'}\ntrain.batch = 8\n"
                   "rl = {algorithm = 'ppo', environment_steps = 100_000}\noptimizer.ema = 0.9"),
              refuses("is not averaged"));
}

}  // namespace
}  // namespace troupe::testing
