#include "tests/actors/support/scale.hpp"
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
};
INSTANTIATE_TEST_SUITE_P(, Owners, testing::Values("sharded", "central"), [](const auto& each) { return each.param; });

TEST_P(Owners, JoinsAndLeavesMoveSlicesAndNeedNoDisk) {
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
  expect_right_result();
  EXPECT_EQ(sim.events("step").at(19).numbers.at("workers"), 4);
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_P(Owners, OnlyALostSliceGoesBackToTheCheckpoint) {
  sim.settings.emplace_back("checkpoint.every=10");
  sim.min_workers = 3;
  start(4);  // The toy has three blocks, so under either strategy one worker owns nothing.
  const bool sharded = GetParam() == std::string("sharded");
  const int owner = machine_in(sharded ? 3 : 0);
  reach(14);
  worker(machine_in(sharded ? 0 : 3)).kill();
  await_steps_of(4);
  EXPECT_EQ(sim.replayed(), 0);
  reach(25);
  worker(owner).kill();
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("to step 20, from its checkpoint, since a part of the optimizer's state"));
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
  expect_right_result();
  sim.world().tamper = {};
  EXPECT_EQ(commits, 3) << "the step is not run again";
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("going back")));
}

TEST_P(Owners, AStopSavesACheckpointThatResumesUnderAnyStrategyAndSize) {
  for (const auto& [machines, next] : {std::pair(3, "allreduce"), {2, "sharded"}, {4, "central"}}) {
    start(machines);
    await_steps_of(machines);
    sim.terminate(*head);
    expect_exit(*head, 75);
    for (Process* const agent : agents) expect_exit(*agent, 75);
    sim.settings.push_back(std::string("train.strategy=") + next);
  }
  start(2);
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_P(Owners, ThePlanOfMemoryCountsAWorkersShareOfTheOptimizer) {
  sim.min_workers = 3;
  start(3);
  EXPECT_THAT(sim.transcript(), HasSubstr(GetParam() == std::string("sharded") ? "optimizer 4.0 MiB" : "only one has"));
}

using Balancing = Scenario;

TEST_F(Balancing, ASlowWorkerCostsOnlyWhatItLacksAndGetsItsShareBackAndNoByteChanges) {
  sim.settings = {"train.steps=120", "train.batch=32", "train.micro_batch=1"};
  sim.toy.train_samples = 1'000'000;
  sim.micro_batch_time = {};
  sim.min_workers = 4;
  sim.on_accumulate = [](Process& process, MicroBatch micro_batch) {
    const bool slow = process.host() == "node-2" && micro_batch.step > Step{40} && micro_batch.step <= Step{80};
    process.spend(slow ? 300ms : 100ms);
  };
  start(4);
  reach(80);
  EXPECT_THAT(sim.scrape(), testing::ContainsRegex("troupe_worker_micro_batches.slot=...} 3\n"));
  expect_right_result();
  const auto seconds_up_to = [steps = sim.events("step")](int last) {
    return steps.at(last - 1).numbers.at("time") - steps.at(last - 21).numbers.at("time");
  };
  EXPECT_GT(seconds_up_to(40) / seconds_up_to(80), 0.75)
      << "10 micro-batches in place of 8; an even assignment gives a third";
  EXPECT_GT(seconds_up_to(40) / seconds_up_to(120), 0.97);
}

using ManyWorkers = Scenario;

TEST_F(ManyWorkers, WhoComeOrGoTogetherHaltTheOthersOnlyAFewTimes) {
  int halts = 0;
  sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
    halts += std::holds_alternative<actors::Halt>(actors::decode(frame).value()) ? 1 : 0;
    return true;
  };
  start(1);
  sim.start_agent("first", 63);
  reach(10);
  Process& second = sim.start_agent("second", 64);
  reach(20);
  second.kill();
  expect_right_result();
  sim.world().tamper = {};
  EXPECT_LT(halts, 10 * 128) << "one generation for each of the 64 that are lost would alone make 64 * 64";
}

TEST_F(ManyWorkers, WhoComeOneByOneOpenOnlyTheRendezvousThatAGroupUses) {
  std::set<std::string> opened;
  std::multiset<std::string> used;
  sim.world().tamper = [&](const run::Bytes& frame, actors::Link&) {
    const actors::Message message = actors::decode(frame).value();
    const auto* const halted = std::get_if<actors::Halted>(&message);
    const auto* const form = std::get_if<actors::Form>(&message);
    if (halted != nullptr && !halted->rendezvous.empty()) opened.insert(halted->rendezvous);
    if (form != nullptr && form->rank == 0) used.insert(form->rendezvous);
    return true;
  };
  sim.min_workers = 5;
  start(1);
  for (const char* const machine : {"a", "b", "c", "d"}) {
    sim.run_for(3s);
    sim.start_agent(machine);
  }
  reach(5);
  sim.start_agent("e");
  expect_right_result();
  sim.world().tamper = {};
  EXPECT_EQ(used.size(), 2);
  EXPECT_THAT(used, testing::ElementsAreArray(opened)) << "each serves once, and none is left open";
}

TEST(Scale, TheCoordinatorsMessagesAndBytesGrowLinearlyThroughStepsAndFailures) {
  const auto run = [](int machines) { return run_at_scale({machines, 4, 20, 8s}); };
  const ScaleReport small = run(8);
  const ScaleReport large = run(32);
  EXPECT_EQ(small.fault + large.fault, "");
  EXPECT_GE(large.failures, 3);
  EXPECT_LT(large.messages_a_step, 4.2 * small.messages_a_step);
  EXPECT_LT(large.bytes_a_step, 4.2 * small.bytes_a_step);
}

}  // namespace
}  // namespace troupe::toy
