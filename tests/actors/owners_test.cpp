// Shards with owners: what each kind of loss costs.

#include "tests/actors/support/scenario.hpp"

namespace troupe::toy {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

class Owners : public Scenario, public testing::WithParamInterface<const char*> {
 protected:
  Owners() { sim.settings = {std::string("train.strategy=") + GetParam(), "train.steps=60"}; }

  void await_steps_of(int workers) {
    ASSERT_TRUE(sim.run_until([&] { return std::ssize(sim.status().workers) == workers; }));
    reach(sim.furthest().number + 3);
  }

  /// The machine of the worker in this slot.
  int machine_in(int slot) { return sim.status().workers.at(slot).host.back() - '0'; }

  /// Runs until a message of this kind is on its way.
  template <class Message>
  void await_a() {
    bool seen = false;
    sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
      seen |= std::holds_alternative<Message>(actors::decode(frame).value());
      return true;
    };
    ASSERT_TRUE(sim.run_until([&] { return seen; }));
    sim.world().tamper = {};
  }

  void expect_no_step_lost() {
    expect_right_result();
    EXPECT_THAT(sim.transcript(), Not(HasSubstr("going back")));
  }
};
INSTANTIATE_TEST_SUITE_P(, Owners, testing::Values("sharded", "central", "fully_sharded"),
                         [](const auto& each) { return each.param; });

TEST_P(Owners, JoinsAndLeavesMoveShardsAndNeedNoDiskEvenWithOneCopy) {
  sim.settings.emplace_back("train.copies=1");
  start(2);
  reach(5);
  sim.disk().set_full(true);
  sim.start_agent("node-2", 2);
  reach(20);
  for (Process* const agent : agents) {
    sim.terminate(*agent);
    expect_exit(*agent, 0, "left the job");
    reach(sim.furthest().number + 5);
  }
  sim.disk().set_full(false);
  expect_no_step_lost();
  EXPECT_EQ(sim.events("step").at(19).numbers.at("workers"), 4);
}

TEST_P(Owners, EachMayDieAtAnyMomentOfAStepAndNoStepIsLost) {
  sim.settings.emplace_back("train.steps=400");
  sim.min_workers = 3;
  start(4);
  for (int kill = 0; kill < 50; ++kill) {
    await_steps_of(4);
    sim.run_for(kill * 300us);
    worker(kill % 4).kill();
    ASSERT_TRUE(sim.run_until([&] { return std::ssize(losses()) > kill; }));
  }
  expect_no_step_lost();
}

TEST_P(Owners, AreOnDifferentMachinesSoThatOneMayBeLostWhole) {
  sim.min_workers = 2;
  sim.expected_workers = 4;
  head = &sim.start_coordinator();
  Process& lost = sim.start_agent("first", 2);
  sim.start_agent("second", 2);
  await_steps_of(4);
  lost.kill();
  expect_no_step_lost();
}

TEST_P(Owners, ADeathWhileCopiesAreRemadeLosesNothingIfEachShardStillHasAnOwner) {
  sim.expected_workers = 3;
  start(3);
  await_steps_of(3);
  worker(0).kill();
  ASSERT_TRUE(sim.run_until([&] { return sim.events("members").size() == 3 + 2; }));
  await_a<actors::Form>();
  worker(0).kill();  // The newcomer, in the middle of its moves.
  expect_no_step_lost();
}

TEST_P(Owners, OnlyTheLossOfAllOwnersOfAShardGoesBackToTheCheckpoint) {
  sim.settings.emplace_back("checkpoint.every=10");
  sim.expected_workers = 3;
  start(3);
  reach(25);
  for (const int machine : {machine_in(0), machine_in(1)}) worker(machine).kill();
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("to step 20, from its checkpoint, since a part of the state was lost"));
}

TEST_P(Owners, WithOneCopyADeathGoesBackToTheCheckpoint) {
  sim.settings.insert(sim.settings.end(), {"checkpoint.every=10", "train.copies=1"});
  sim.expected_workers = 3;
  start(3);
  reach(25);
  worker(machine_in(0)).kill();
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("to step 20, from its checkpoint"));
}

TEST_P(Owners, ADeathDuringTheSaveOfAStopIsMadeUpForByTheOtherOwners) {
  sim.expected_workers = 3;
  start(3);
  reach(12);
  const int victim = machine_in(0);
  sim.terminate(*head);
  await_a<actors::Chunk>();
  worker(victim).kill();
  expect_exit(*head, 75, "resumes from step " + std::to_string(sim.furthest().number));
  for (Process* const agent : agents) ASSERT_TRUE(sim.run_until_ended(*agent));
  start(2);
  expect_no_step_lost();
}

TEST_P(Owners, ACountedSaveThatIsLostWithAWorkerIsMadeUpFor) {
  sim.settings.insert(sim.settings.end(), {"checkpoint.every=30", "checkpoint.keep=9"});
  sim.expected_workers = 3;
  start(3);
  sim.world().tamper = [](const run::Bytes& frame, actors::Link&) {
    return !std::holds_alternative<actors::Written>(actors::decode(frame).value());
  };
  reach(33);
  sim.world().tamper = {};
  worker(machine_in(0)).kill();
  expect_no_step_lost();
  EXPECT_THAT(sim.checkpoints(), testing::UnorderedElementsAre(testing::StartsWith("step-3"), "step-60"));
}

TEST_P(Owners, AStepThatOneMemberCommittedIsAppliedByAllWhenTheCoordinatorReturns) {
  sim.min_workers = 3;
  start(3);
  reach(5);
  int commits = 0;  // Of step 9. Only the last one sent gets through.
  sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
    const actors::Message message = actors::decode(frame).value();
    const auto* const commit = std::get_if<actors::Commit>(&message);
    return commit == nullptr || commit->step != Step{9} || ++commits == 3;
  };
  reach(9);
  head->kill();
  head = &sim.start_coordinator();
  expect_no_step_lost();
  sim.world().tamper = {};
  EXPECT_EQ(commits, 3) << "the step is not run again";
}

TEST_P(Owners, AStopSavesACheckpointThatResumesUnderAnyStrategyAndSize) {
  for (const auto& [machines, next] :
       {std::pair(3, "allreduce"), {2, "sharded"}, {4, "fully_sharded"}, {1, "central"}}) {
    start(machines);
    await_steps_of(machines);
    sim.terminate(*head);
    expect_exit(*head, 75);
    for (Process* const agent : agents) expect_exit(*agent, 75);
    sim.settings.push_back(std::string("train.strategy=") + next);
  }
  start(2);
  expect_no_step_lost();
}

TEST_P(Owners, NameTheMicroBatchThatIsNotFinite) {
  const Timeline timeline({.train = {.batch = 8, .micro_batch = 2}}, sim.toy.train_samples);
  sim.toy.poisoned_samples = {timeline.sample(Step{2}, 5)};
  sim.min_workers = 2;
  start(2);
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("step 2 was skipped: the gradient of micro-batch 2 on worker"));
}

/// Four workers with the memory for two copies of their shares and no more. The toy has six shards.
class TightMemory : public Scenario {
 protected:
  TightMemory() {
    sim.settings = {"train.strategy=fully_sharded", "train.steps=60"};
    sim.expected_workers = 4;
    // Two samples, the reserve, pieces in flight, a quarter of the state to save, and half of 20 MiB of shards.
    sim.memory = std::size_t{2048 + 256 + 16 + 4 + 10} << 20;
  }

  void lose_machines(std::initializer_list<int> machines) {
    for (const int machine : machines) {
      reach(sim.furthest().number + 3);
      sim.terminate(*agents[machine]);
      ASSERT_TRUE(sim.run_until_ended(*agents[machine]));
    }
  }
};

TEST_F(TightMemory, FewerWorkersGoOnWithFewerCopies) {
  start(4);
  lose_machines({0, 1});
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("6 of 6 shards have only one owner"));
  EXPECT_EQ(sim.events("step").back().numbers.at("workers"), 2);
}

TEST_F(TightMemory, CopiesThatCannotBeOnDifferentMachinesAreReported) {
  sim.min_workers = 4;
  head = &sim.start_coordinator();
  sim.start_agent("large", 3);
  sim.start_agent("small");
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("3 of 6 shards have both owners on one machine"));
}

TEST_F(TightMemory, TooFewToHoldTheModelSaveAndWait) {
  start(4);
  lose_machines({0, 1, 2});
  ASSERT_TRUE(sim.run_until([&] { return sim.status().state == run::Status::State::waiting; }));
  sim.start_agent("node-4");
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

class AWrongDevice : public Scenario, public testing::WithParamInterface<const char*> {
 protected:
  AWrongDevice() {
    sim.settings = {std::string("train.strategy=") + GetParam(), "train.steps=200", "train.exact=false"};
    sim.min_workers = 2;
    sim.on_update = [](Process& process, Step step, float& weight) {
      if (process.host() == "node-1" && step == Step{15}) weight += 2e-6F;
    };
  }
};
INSTANTIATE_TEST_SUITE_P(, AWrongDevice, testing::Values("allreduce", "fully_sharded"),
                         [](const auto& each) { return each.param; });

TEST_P(AWrongDevice, StopsTheJobBeforeItsStateIsSaved) {
  sim.settings.emplace_back("checkpoint.every=10");
  start(2);
  expect_exit(*head, 1, "differ in the state of step 20");
  EXPECT_THAT(sim.checkpoints(), testing::AllOf(testing::Contains("step-10"), Not(testing::Contains("step-20"))));
}

TEST_P(AWrongDevice, IsFoundWithinAHundredStepsWithoutASave) {
  start(2);
  expect_exit(*head, 1, "differ in the state of step 99");
}

TEST_P(AWrongDevice, IsNoFaultAmongDevicesThatRoundDifferently) {
  sim.arithmetic_on = [](const std::string& machine) { return machine; };
  start(2);
  expect_right_result();
}

}  // namespace
}  // namespace troupe::toy
