// The acting phase. The chaos test takes it through all other failures.

#include "troupe/train/acting.hpp"

#include "tests/actors/support/scenario.hpp"

namespace troupe::toy {
namespace {

class ActingPhase : public Scenario {
 protected:
  ActingPhase() { sim.toy.acts_every = 3; }
};

TEST_F(ActingPhase, EachGroupActsOnceAndOnOneWorker) {
  std::map<std::pair<std::int64_t, std::int64_t>, int> times;
  std::set<int> actors;
  sim.on_act = [&](Process& process, Step step, std::int64_t group) {
    ++times[{step.number, group}];
    actors.insert(process.pid());
  };
  sim.min_workers = 7;
  start(7);
  expect_right_result();
  EXPECT_THAT(times, testing::AllOf(testing::SizeIs(10 * 5), testing::Each(testing::Pair(testing::_, 1))));
  EXPECT_EQ(actors.size(), 5);
}

TEST_F(ActingPhase, ADeathAtAnyMomentLosesNoStepAndCountsNoExperienceTwice) {
  sim.toy.acts_every = 1;
  sim.settings = {"train.steps=300"};
  start(3);
  for (int kill = 0; kill < 40; ++kill) {
    ASSERT_TRUE(sim.run_until([&] { return sim.status().workers.size() == 3; }));
    reach(sim.furthest().number + 3);
    sim.run_for(kill * std::chrono::milliseconds(1));
    worker(kill % 3).kill();
    ASSERT_TRUE(sim.run_until([&] { return std::ssize(losses()) > kill; }));
  }
  expect_right_result();
  EXPECT_THAT(sim.transcript(), testing::Not(testing::HasSubstr("going back")));
}

TEST_F(ActingPhase, AFaultyEnvironmentHasTheJobSaveAndGoOnOnceItIsMended) {
  for (const auto& [workers, device] : {std::pair(1, Device::cpu()), {1, Device::cuda()}, {3, Device::cpu()}}) {
    Simulation other;
    other.toy.acts_every = 3;
    other.min_workers = workers;
    other.device = device;
    other.on_act = [](Process&, Step step, std::int64_t group) {
      if (step.number == 13 && group == 4) throw ExperienceError("the pole has melted");
    };
    const Process& first = other.start_coordinator();
    const Process& agent = other.start_agent("node", workers);
    ASSERT_TRUE(other.run_until_ended(first) && other.run_until_ended(agent));
    EXPECT_EQ(first.outcome()->exit_status(), 1);
    EXPECT_THAT(first.outcome()->message, testing::HasSubstr("the pole has melted; step 12 is saved"));

    const Process& unmended = other.start_coordinator();
    const Process& its_agent = other.start_agent("node", workers);
    ASSERT_TRUE(other.run_until_ended(unmended) && other.run_until_ended(its_agent));
    EXPECT_THAT(unmended.outcome()->message, testing::HasSubstr("the pole has melted"));
    EXPECT_THAT(other.transcript(), testing::Not(testing::HasSubstr("could not work with")));

    other.on_act = [](Process&, Step, std::int64_t) {};
    const Process& second = other.start_coordinator();
    other.start_agent("node", workers);
    ASSERT_TRUE(other.run_until_ended(second));
    EXPECT_EQ(other.verdict(), "");
  }
}

}  // namespace
}  // namespace troupe::toy
