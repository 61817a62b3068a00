#include "tests/actors/support/scenario.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

using namespace std::chrono_literals;
using run::bytes_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Saving : public Scenario {
 protected:
  void stop_at(std::int64_t step) {
    reach(step);
    sim.terminate(*head);
    expect_exit(*head, 75, "stopped by SIGTERM");
    for (Process* const agent : agents) expect_exit(*agent, 75);
  }

  void damage(const std::string& checkpoint, const char* file = "optimizer.safetensors") {
    sim.disk().write(sim.folder().checkpoints() / checkpoint / file, 20, bytes_of("rot"));
  }
};

TEST_F(Saving, AStopInMidEpochResumesAtAnotherSizeAndLosesNoStep) {
  start(4);
  stop_at(10);
  EXPECT_THAT(sim.checkpoints(), ElementsAre("step-" + std::to_string(sim.events("step").size())));
  start(3);
  stop_at(17);
  start(1);
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_F(Saving, AStopRightAfterARestartWaitsForTheWorkersState) {
  start(1);
  reach(10);
  head->kill();
  sim.world().cut("node-0", "head");
  head = &sim.start_coordinator();
  sim.run_for(200ms);
  sim.terminate(*head);
  sim.run_for(100ms);
  sim.world().heal();
  expect_exit(*head, 75);
  EXPECT_THAT(sim.checkpoints(), ElementsAre("step-" + std::to_string(sim.furthest().number)));
}

TEST_F(Saving, ALoneWorkersDeathReplaysFromTheLastCheckpoint) {
  sim.settings = {"checkpoint.every=10"};
  start(1);
  reach(16);
  worker(0).kill();
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 5) << "steps 11 to 15, and then 16, which is no step back";
  EXPECT_THAT(sim.transcript(), HasSubstr("to step 10, from its checkpoint"));
}

TEST_F(Saving, TheNewestAndTheBestAreKept) {
  // So high a rate that the loss falls at first and then grows.
  sim.settings = {"toy.rate=6", "eval.every=1", "checkpoint.every=5", "checkpoint.best=loss"};
  start(2);
  expect_right_result();
  const auto evaluations = sim.events("eval");
  const Event& best = *std::ranges::min_element(evaluations, {}, [](const Event& e) { return e.numbers.at("loss"); });
  const auto best_step = static_cast<int>(best.numbers.at("step"));
  ASSERT_LT(best_step, 25);
  EXPECT_THAT(sim.checkpoints(),
              testing::UnorderedElementsAre("step-" + std::to_string(best_step), "step-25", "step-30"));
}

TEST_F(Saving, ADamagedCheckpointGivesWayToTheOneBefore) {
  sim.settings = {"checkpoint.every=10"};
  start(1);
  stop_at(15);
  const std::string newest = sim.checkpoints().back();
  damage(newest);
  start(2);
  expect_right_result();
  EXPECT_THAT(sim.transcript(),
              HasSubstr(newest + " is damaged: optimizer.safetensors fails its checksum; falling back "
                                 "to the checkpoint of step 10"));
}

TEST_F(Saving, WithNoIntactCheckpointTheRunNeverStartsOver) {
  start(1);
  stop_at(15);
  const auto checkpoints = sim.checkpoints();
  const std::size_t steps = sim.events("step").size();
  damage(checkpoints.back());
  for (int attempt = 0; attempt < 2; ++attempt) {
    start(1);
    expect_exit(*head, 2, "there is no intact checkpoint");
  }
  EXPECT_EQ(sim.checkpoints(), checkpoints);
  EXPECT_EQ(sim.events("step").size(), steps);
}

TEST_F(Saving, AFullDiskCostsNeitherTheRunNorItsLogNorTheLastCheckpoint) {
  sim.settings = {"checkpoint.every=5", "checkpoint.keep=1"};
  start(2);
  reach(8);
  sim.disk().set_full(true);
  reach(23);
  EXPECT_THAT(sim.checkpoints(), ElementsAre("step-5"));
  EXPECT_THAT(sim.scrape(), HasSubstr("troupe_checkpoint_failures_total 3\n"));
  sim.disk().set_full(false);
  expect_right_result();
}

TEST_F(Saving, ALastSaveOrStopThatFailsForAllOfPatienceIsAFailure) {
  start(1);
  reach(5);
  sim.disk().set_full(true);
  sim.terminate(*head);
  expect_exit(*head, 1, "could not save");
  sim.disk().set_full(false);
  start(1);
  reach(25);
  sim.disk().set_full(true);
  expect_exit(*head, 1, "the final save failed");
}

TEST_F(Saving, AFinishedRunStaysAsItIsUntilItIsExtended) {
  sim.settings = {"train.steps=14", "eval.every=epoch"};  // The default follows the run's length.
  start(2);
  expect_right_result();
  const run::Bytes record = sim.disk().read_all(sim.folder().record());
  expect_exit(sim.start_coordinator(), 0, "it had finished");
  EXPECT_EQ(sim.disk().read_all(sim.folder().record()), record);

  sim.settings = {"train.steps=20", "eval.every=epoch"};
  start(1);
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_F(Saving, ALostModelIsMadeAgainFromTheLastCheckpoint) {
  start(2);
  expect_right_result();
  sim.disk().remove(sim.folder().model());
  head = &sim.start_coordinator();
  sim.start_agent("node-2");
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_F(Saving, AModelWithoutItsCheckpointsIsNeverTrainedOver) {
  start(1);
  expect_right_result();
  sim.disk().remove(sim.folder().checkpoints());
  sim.settings = {"train.steps=40"};
  expect_exit(sim.start_coordinator(), 2, "has a model but no checkpoint");
}

TEST_F(Saving, TheSavedJobFileHasNoSayInWhatMayChange) {
  start(1);
  stop_at(10);
  sim.disk().remove(sim.folder().job());
  sim.settings = {"train.batch=4"};
  expect_exit(sim.start_coordinator(), 2, "train.batch is 4, and was 8");
  sim.settings = {"cluster.dead_after=1ms"};
  expect_exit(sim.start_coordinator(), 2, "at least \"100ms\"");
}

TEST_F(Saving, AChangedJobOrOtherDataIsRefusedByName) {
  start(1);
  stop_at(10);
  sim.settings = {"toy.rate=0.5", "seed=3"};
  expect_exit(sim.start_coordinator(), 2, "seed is 3, and was 0; toy.rate is 0.5, and was 0.1");
  sim.settings = {"train.steps=3"};
  expect_exit(sim.start_coordinator(), 2, "the job now ends at step 3");
  sim.settings = {};
  sim.toy.fingerprint += 1;
  expect_exit(sim.start_coordinator(), 2, "holds a run of other data");
  sim.toy.fingerprint -= 1;
  start(1);
  expect_right_result();
}

TEST_F(Saving, OtherFrozenWeightsAreRefusedAtAResumeAndInAWorker) {
  sim.toy.frozen_fingerprint = 1;
  start(1);
  sim.toy.frozen_fingerprint = 2;
  expect_exit(sim.start_agent("other"), 2, "its frozen weights differ");
  stop_at(10);
  expect_exit(sim.start_coordinator(), 2, "frozen weights");
}

TEST_F(Saving, AWorkerOnTheCoordinatorsMachineWritesAndReadsTheFilesItself) {
  int carried = 0;
  sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
    const actors::Message message = actors::decode(frame).value();
    carried +=
        std::holds_alternative<actors::Chunk>(message) && !std::get<actors::Chunk>(message).bytes.empty() ? 1 : 0;
    return true;
  };
  head = &sim.start_coordinator();
  agents = {&sim.start_agent("head", 2)};
  stop_at(10);
  head = &sim.start_coordinator();
  sim.start_agent("head", 3);
  expect_right_result();
  sim.world().tamper = {};
  EXPECT_EQ(carried, 0);
}

TEST_F(Saving, AWorkerThatWaitsForASlowDiskKeepsItsLink) {
  int requests = 0;
  sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
    requests += std::holds_alternative<actors::Request>(actors::decode(frame).value()) ? 1 : 0;
    return true;
  };
  head = &sim.start_coordinator();
  sim.start_agent("head");
  reach(1);
  sim.disk().before_write = [&, stalled = false](const auto& file) mutable {
    if (requests > 0 && file.filename() == "optimizer.safetensors" && !std::exchange(stalled, true))
      sim.workers().at(0)->spend(3s);
  };
  expect_right_result();
  sim.world().tamper = {};
  EXPECT_EQ(requests, 1);
}

TEST_F(Saving, AFolderWithSomebodysJobFileIsNotOverwritten) {
  sim.disk().write(sim.folder().job(), 0, bytes_of("# my notes"));
  expect_exit(sim.start_coordinator(), 2, "is not a run folder");
  EXPECT_EQ(run::text_of(sim.disk().read_all(sim.folder().job())), "# my notes");
}

TEST_F(Saving, WorkersAreReplacedWhenTheCoordinatorReturnsWithMoreSteps) {
  sim.settings = {"checkpoint.every=5", "eval.every=epoch", "train.steps=28"};
  start(2);
  reach(12);
  head->kill();
  sim.settings = {"checkpoint.every=5", "eval.every=epoch", "train.steps=40"};
  head = &sim.start_coordinator();
  expect_right_result();
}

TEST_F(Saving, ThePreparationOfTheDataIsKeptBesideTheModel) {
  sim.toy.preparation = R"({"format": 1})";
  start(1);
  EXPECT_EQ(run::text_of(sim.disk().read_all(sim.folder().preparation())), sim.toy.preparation);
}

class EarlyStop : public Saving {
 protected:
  EarlyStop() {
    sim.settings = {"eval.every=2", "eval.stop_on=loss", "eval.patience=3", "train.steps=60"};
    sim.toy.valid_truth = 0.3F;
  }

  std::int64_t best_step() {
    const auto loss = [](const Event& event) { return event.numbers.at("loss"); };
    return static_cast<std::int64_t>(std::ranges::min(sim.events("eval"), {}, loss).numbers.at("step"));
  }
};

TEST_F(EarlyStop, EndsWithTheBestWeightsSaysWhyAndStaysFinishedUntilItIsGivenMorePatience) {
  start(2);
  expect_right_result();
  EXPECT_EQ(sim.status().step.number, best_step() + 6);
  EXPECT_THAT(sim.status().message,
              HasSubstr("loss has not improved in 3 evaluations; the model of step " + std::to_string(best_step())));
  expect_exit(sim.start_coordinator(), 0, "it had finished");

  sim.settings.emplace_back("eval.patience=5");
  start(1);
  expect_right_result();
  EXPECT_EQ(sim.status().step.number, best_step() + 10);
}

TEST_F(EarlyStop, AGainBelowMinDeltaDoesNotCountButItsWeightsAreStillTheBest) {
  sim.toy.valid_truth = 1;
  sim.settings.emplace_back("eval.min_delta=100");
  start(1);
  expect_right_result();
  EXPECT_THAT(sim.status().message,
              HasSubstr("at step 8: loss has not improved by more than 100 in 3 evaluations; the model of step 8"));
}

TEST_F(EarlyStop, ACheckpointCarriesTheCountEvenWithoutTheLog) {
  sim.toy.valid_truth = 1;
  sim.settings.insert(sim.settings.end(), {"eval.min_delta=100", "eval.patience=10"});
  start(1);
  stop_at(9);
  sim.disk().remove(sim.folder().log());
  start(1);
  expect_exit(*head, 0, "finished early, at step 22");
}

TEST_F(EarlyStop, TheBestWeightsAreNeverGivenUpInSilence) {
  start(1);
  reach(3);
  sim.disk().set_full(true);
  expect_exit(*head, 1, "the best model so far could not be saved");
  sim.disk().set_full(false);
  start(1);
  expect_right_result();

  damage("step-" + std::to_string(best_step()), "model.safetensors");
  sim.disk().remove(sim.folder().model());
  start(1);
  expect_exit(*head, 1, "the best checkpoint");
}

TEST_F(EarlyStop, NeedsAMetricOfTheJobAndDataToEvaluateOn) {
  sim.settings = {"eval.stop_on=accuracy"};
  expect_exit(sim.start_coordinator(), 2, R"(eval.stop_on is "accuracy", expected one of loss)");
  sim.settings = {"eval.patience=2"};
  expect_exit(sim.start_coordinator(), 2, "no value without eval.stop_on");
  sim.settings = {"eval.stop_on=loss", "checkpoint.best=accuracy"};
  expect_exit(sim.start_coordinator(), 2, "eval.stop_on decides");
  sim.settings = {"eval.stop_on=loss"};
  sim.toy.valid_samples = 0;
  expect_exit(sim.start_coordinator(), 2, "no data to evaluate on");
}

using NonFinite = Scenario;

TEST_F(NonFinite, AStepIsSkippedByAllAndItsMicroBatchAndWorkerAreNamed) {
  for (const auto& [workers, device] : {std::pair(1, Device::cpu()), {1, Device::cuda()}, {4, Device::cpu()}}) {
    Simulation other(1, {"train.steps=7"});
    const Timeline timeline({.train = {.batch = 8, .micro_batch = 2}}, other.toy.train_samples);
    other.toy.poisoned_samples = {timeline.sample(Step{2}, 5), timeline.sample(Step{3}, 7)};
    other.min_workers = workers;
    other.device = device;
    const Process& coordinator = other.start_coordinator();
    other.start_agent("node", workers);
    ASSERT_TRUE(other.run_until_ended(coordinator));
    EXPECT_EQ(other.verdict(), "");

    std::vector<std::array<double, 3>> skipped;
    for (const auto& [numbers, texts] : other.events("step")) {
      if (numbers.contains("skipped")) {
        skipped.push_back({numbers.at("step"), numbers.at("micro_batch"), numbers.at("worker")});
      }
    }
    const double spread = workers == 1 ? 0 : 1;  // Four workers have one micro-batch each.
    EXPECT_THAT(skipped, ElementsAre(std::array{2.0, 2.0, 2 * spread}, std::array{3.0, 3.0, 3 * spread}));
  }
}

TEST_F(NonFinite, SeveralInARowEndTheRunAndNoCheckpointHoldsThem) {
  sim.settings = {"toy.rate=1e39", "checkpoint.every=1", "train.max_skipped=4"};  // Infinity, as a float.
  start(2);
  expect_exit(*head, 1, "after step 5: the gradient was not finite in 4 steps in a row");
  EXPECT_THAT(sim.checkpoints(), IsEmpty());
  EXPECT_THAT(sim.transcript(), HasSubstr("a checkpoint could not be saved: weights is not finite"));
}

}  // namespace
}  // namespace troupe::toy
