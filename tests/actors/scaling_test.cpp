#include "tests/actors/support/scale.hpp"
#include "tests/actors/support/scenario.hpp"

namespace troupe::toy {
namespace {

using namespace std::chrono_literals;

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

TEST_F(Balancing, InRoundsAWorkerThatWouldHoldAllUpOnlyServes) {
  sim.settings = {"train.steps=60", "train.batch=12", "train.micro_batch=1", "train.strategy=fully_sharded"};
  sim.toy.train_samples = 1'000'000;
  sim.micro_batch_time = {};
  sim.min_workers = 4;
  sim.on_accumulate = [](Process& process, MicroBatch) { process.spend(process.host() == "node-2" ? 300ms : 100ms); };
  start(4);
  expect_right_result();
  const std::vector<Event> steps = sim.events("step");
  EXPECT_LT(steps.at(29).numbers.at("time") - steps.at(9).numbers.at("time"), 20 * 0.5)
      << "four rounds of 0.1 s, where an even assignment has three of 0.3 s";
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
