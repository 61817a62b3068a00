// The job decides the result, whatever the number of workers.

#include <cmath>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Numbers : public DeviceTest {
 protected:
  Numbers() {
    job_["train.steps"] = "10";
    job_["train.exact"] = "false";
  }
};
TROUPE_ON_EACH_DEVICE(Numbers);

void expect_same_steps(const RunFolder& run, const RunFolder& reference) {
  const std::vector<Event> steps = run.events("step");
  const std::vector<Event> expected = reference.events("step");
  ASSERT_EQ(expected.size(), 10);
  ASSERT_EQ(steps.size(), 10);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    EXPECT_EQ(steps[i].step, i + 1);
    EXPECT_EQ(steps[i].samples, expected[i].samples);
    EXPECT_EQ(steps[i].lr, expected[i].lr);
    EXPECT_NEAR(steps[i].loss, expected[i].loss, 1e-4) << "at step " << i + 1;
    EXPECT_NEAR(steps[i].grad_norm, expected[i].grad_norm, 1e-4 * expected[i].grad_norm) << "at step " << i + 1;
  }
}

TEST_P(Numbers, TwoWorkersLearnToTellTheClassesApart) {
  job_["train.steps"] = "100";
  job_["train.precision"] = device_ == "cpu" ? "'f32'" : "'bf16'";
  job_.erase("train.micro_batch");
  const RunFolder run = trained(2);
  EXPECT_NEAR(run.events("step").at(0).loss, std::log(4.0), 0.5);
  EXPECT_GT(run.events("eval").back().accuracy, 0.9);
}

TEST_P(Numbers, LossesAndRatesAreTheSameOnAnyNumberOfWorkers) {
  job_["schedule.kind"] = "'cosine'";
  job_["schedule.warmup"] = "3";
  const RunFolder alone = trained(1);
  for (const int workers : {2, 3, 4}) {
    const RunFolder run = trained(workers);
    EXPECT_EQ(run.events("step").at(0).workers, workers);
    expect_same_steps(run, alone);
  }
  EXPECT_LT(alone.events("step").back().lr, 1e-4);
}

TEST_P(Numbers, AWorkerWithoutAMicroBatchChangesNothing) {
  job_["train.micro_batch"] = "10";
  expect_same_steps(trained(3), trained(1));
}

TEST_P(Numbers, TheLossIsAMeanOverSamplesHoweverTheyAreCut) {
  job_["model.kind"] = "'mlp'";  // BatchNorm does depend on the cut.
  job_.erase("model.channels");
  job_["train.micro_batch"] = "20";
  const RunFolder whole = trained(1);
  for (const char* micro_batch : {"1", "7"}) {
    job_["train.micro_batch"] = micro_batch;
    expect_same_steps(trained(2), whole);
  }
}

TEST_P(Numbers, EvaluationCountsEachSampleOnce) {
  job_["train.steps"] = "2";
  job_["train.micro_batch"] = "20";
  for (const auto& [samples, workers] : {std::pair{101, 3}, {101, 4}, {2, 4}, {10'000, 2}}) {
    write_images(folder_ / "data", 130, samples);
    const Event alone = trained(1).events("eval").at(0);
    const Event shared = trained(workers).events("eval").at(0);
    EXPECT_EQ(alone.samples, samples);
    EXPECT_EQ(shared.samples, samples);
    EXPECT_NEAR(shared.loss, alone.loss, 1e-4);
    EXPECT_EQ(shared.accuracy, alone.accuracy);
  }
}

TEST_P(Numbers, WorkersThatRunOutOfDataHoldNobodyUp) {
  write_images(folder_ / "data", 10, 4);
  job_.erase("train.steps");
  job_["train.epochs"] = "2";
  job_["train.batch"] = "8";
  job_["train.micro_batch"] = "2";
  std::vector<std::pair<int, int>> epochs_and_samples;
  for (const Event& step : trained(4).events("step")) epochs_and_samples.emplace_back(step.epoch, step.samples);
  EXPECT_EQ(epochs_and_samples, (std::vector<std::pair<int, int>>{{0, 8}, {0, 2}, {1, 8}, {1, 2}}));
}

TEST_P(Numbers, ExactGivesTheSameBytesOnAnyNumberOfWorkers) {
  job_["train.steps"] = "20";
  job_["train.exact"] = "true";
  for (const int workers : {2, 3, 5}) {
    SCOPED_TRACE(workers);
    run_ = trained(workers);
    expect_undisturbed();
  }
}

TEST_P(Numbers, ARunThatDivergesEndsAndNoCheckpointHoldsANaN) {
  job_["train.steps"] = "1000";
  job_["optimizer.lr"] = "1e30";  // The first update is finite, and no forward pass after it.
  job_["checkpoint.every"] = "1";
  expect_exit(train(run_, 2), exit_failed, {"finite", "micro-batch", "worker"});

  const std::vector<Event> steps = run_.events("step");
  ASSERT_GT(steps.size(), 2);
  for (const Event& step : steps) EXPECT_EQ(step.skipped, step.step > 1) << "at step " << step.step;
  ASSERT_FALSE(run_.checkpoints().empty());
  for (const std::int64_t checkpoint : run_.checkpoints()) {
    for (const auto& file : run_.tensor_files(checkpoint)) {
      EXPECT_TRUE(std::ranges::all_of(floats_in(file), [](float value) { return std::isfinite(value); })) << file;
    }
  }
}

}  // namespace
}  // namespace troupe::test
