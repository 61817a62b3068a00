// A job whose disk fails, or whose files another program changes.

#include <fmt/format.h>

#include "run/json.hpp"
#include "tests/actors/support/scenario.hpp"

namespace troupe::toy {
namespace {

using namespace std::chrono_literals;
using run::bytes_of;
using testing::HasSubstr;
using testing::Not;

class AFullDisk : public Scenario {
 protected:
  /// Has the job try in vain for half its patience, and then makes room.
  void expect_it_to_wait_for_room() {
    ASSERT_TRUE(sim.run_until([&] { return !head->alive() || sim.disk().size(sim.folder().unsaved_mark()); }));
    sim.run_for(30s);
    EXPECT_TRUE(head->alive());
    EXPECT_THAT(sim.page("/status").body, HasSubstr("No space left on device; it keeps its state"));
    sim.disk().set_full(false);
  }

  void TearDown() override {
    EXPECT_EQ(sim.replayed(), 0);
    EXPECT_FALSE(sim.disk().size(sim.folder().unsaved_mark()));
    Scenario::TearDown();
  }
};

TEST_F(AFullDisk, DelaysAStopAndCostsNoStep) {
  start(2);
  reach(10);
  sim.disk().set_full(true);
  sim.terminate(*head);
  expect_it_to_wait_for_room();
  expect_exit(*head, 75);
  start(1);
  expect_right_result();
}

TEST_F(AFullDisk, DelaysTheLastSaveWhichNeedsOnlyOneHolderOfTheState) {
  sim.expected_workers = 2;
  start(2);
  reach(25);
  sim.disk().set_full(true);
  reach(30);
  sim.run_for(2s);
  agents[0]->kill();
  expect_it_to_wait_for_room();
  expect_right_result();
}

TEST_F(AFullDisk, DelaysTheSaveOfTheBestWeights) {
  sim.settings = {"eval.every=5", "eval.stop_on=loss"};
  start(1);
  reach(2);
  sim.disk().set_full(true);
  expect_it_to_wait_for_room();
  expect_right_result();
}

TEST_F(AFullDisk, DoesNotCostTheStateOfTheLastMachineToLeave) {
  start(1);
  reach(10);
  sim.disk().set_full(true);
  sim.terminate(*agents[0]);
  expect_it_to_wait_for_room();
  sim.start_agent("node-1");
  expect_right_result();
}

class ADamagedModel : public Scenario {
 protected:
  void finish_and_damage() {
    start(1);
    expect_right_result();
    damaged = sim.disk().read_all(sim.folder().model());
    damaged.at(damaged.size() - 2) ^= std::byte{0x40};
    sim.disk().write(sim.folder().model(), 0, damaged);
  }

  void expect_restoration() {
    expect_exit(sim.start_coordinator(), 0, "it had finished");
    EXPECT_THAT(sim.transcript(), HasSubstr("model.safetensors is damaged: it fails its checksum; restored it"));
    EXPECT_EQ(sim.verdict(), "");
    EXPECT_EQ(sim.disk().read_all(sim.folder().root / "model.safetensors.damaged"), damaged);
  }

  run::Bytes damaged;
};

TEST_F(ADamagedModel, IsRestoredFromTheLastCheckpointWithoutAWorker) {
  finish_and_damage();
  expect_restoration();
}

TEST_F(ADamagedModel, IsToldByTheManifestInARunThatHasNoDigestOfIt) {
  finish_and_damage();
  sim.disk().remove(sim.folder().model_digest());
  expect_restoration();
}

TEST_F(ADamagedModel, IsRestoredFromTheBestCheckpointAfterEarlyStopping) {
  sim.settings = {"eval.every=2", "eval.stop_on=loss", "train.steps=60"};
  sim.toy.valid_truth = 0.3F;
  finish_and_damage();
  expect_restoration();
}

TEST_F(ADamagedModel, IsTrainedAgainFromAnEarlierCheckpointIfTheLastIsDamagedToo) {
  sim.settings = {"checkpoint.every=10"};
  finish_and_damage();
  sim.disk().write(sim.folder().checkpoints() / "step-30/model.safetensors", 0, damaged);
  start(1);
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("falling back to the checkpoint of step 20"));
}

TEST_F(ADamagedModel, IsRefusedIfThereIsNoCheckpoint) {
  finish_and_damage();
  sim.disk().remove(sim.folder().checkpoints());
  expect_exit(sim.start_coordinator(), 2, "fails its checksum, and there is no checkpoint");
  EXPECT_EQ(sim.disk().read_all(sim.folder().model()), damaged);
}

TEST_F(ADamagedModel, IsNotOneWhoseDigestAloneIsDamaged) {
  start(1);
  expect_right_result();
  sim.disk().write(sim.folder().model_digest(), 3, bytes_of("rot"));
  expect_exit(sim.start_coordinator(), 0, "it had finished");
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("damaged")));
}

using ARotatedLog = Scenario;

TEST_F(ARotatedLog, GoesOnWithWholeLinesAndTheReportKeepsItsCurve) {
  sim.settings = {"train.steps=100"};
  start(2);
  reach(50);
  const std::size_t logged = sim.events("step").size();
  sim.disk().write(sim.folder().log(), 0, {});
  expect_exit(*head, 0);
  const std::vector<Event> steps = sim.events("step");
  EXPECT_EQ(steps.size(), 100 - logged);
  EXPECT_EQ(steps.at(0).numbers.at("step"), logged + 1);
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("warning")));
  const std::string page(run::text_of(sim.disk().read_all(sim.folder().report())));
  const std::size_t data = page.find('>', page.find(R"(<script id="data")")) + 1;
  const run::Json points = run::Json::parse(page.substr(data, page.find("</script>", data) - data)).at("points");
  EXPECT_EQ(points.front().at(0), 1);
  EXPECT_EQ(points.back().at(0), 100);
}

/// The held-out loss falls for a few steps, and then rises.
class TheClosingMessage : public Scenario {
 protected:
  TheClosingMessage() {
    sim.settings = {"eval.every=2", "train.steps=40"};
    sim.toy.valid_truth = 0.3F;
  }

  Event best_event() {
    return std::ranges::min(sim.events("eval"), {}, [](const Event& event) { return event.numbers.at("loss"); });
  }

  std::string best() {
    const Event event = best_event();
    return fmt::format("; the best held-out loss was {:.4f}, at step {}", event.numbers.at("loss"),
                       event.numbers.at("step"));
  }
};

TEST_F(TheClosingMessage, NamesTheBestEvaluationOfAllStarts) {
  start(1);
  reach(25);
  sim.terminate(*head);
  ASSERT_LT(best_event().numbers.at("step"), 20);
  expect_exit(*head, 75, best() + " (those weights were not kept");
  start(1);
  expect_exit(*head, 0, "finished 40 steps" + best() + " (those weights were not kept; checkpoint.best");
}

TEST_F(TheClosingMessage, SaysHowToGetTheBestWeightsEvenIfTheLogHasLostThem) {
  sim.settings.emplace_back("checkpoint.best=loss");
  start(1);
  reach(25);
  sim.terminate(*head);
  expect_exit(*head, 75);
  const std::string clause = best();
  sim.disk().remove(sim.folder().log());
  start(1);
  expect_exit(*head, 0, clause + " (eval, predict and export take those weights with --best)");
}

TEST_F(TheClosingMessage, NamesAnyOtherCheckpointThatHasTheBestWeights) {
  sim.settings.insert(sim.settings.end(), {"checkpoint.every=2", "checkpoint.keep=100"});
  start(1);
  expect_exit(*head, 0);
  EXPECT_THAT(sim.status().message, HasSubstr(fmt::format("{} (those weights are in /run/checkpoints/step-{})", best(),
                                                          best_event().numbers.at("step"))));
}

TEST_F(TheClosingMessage, NeedsNoMoreWordsIfTheLastIsTheBest) {
  sim.settings = {"eval.every=1", "train.steps=3"};
  sim.toy.valid_truth = 1;
  start(1);
  expect_exit(*head, 0);
  EXPECT_EQ(sim.status().message, "finished 3 steps" + best() + "; the model is in /run/model.safetensors");
}

}  // namespace
}  // namespace troupe::toy
