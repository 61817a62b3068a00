#include "actors/coordinator/lobby.hpp"
#include "tests/actors/support/scenario.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

using namespace std::chrono_literals;
using run::Status;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Members = Scenario;

TEST_F(Members, AnyNumberGivesThePlainLoopsBytes) {
  for (const int workers : {1, 2, 3, 5}) {
    Simulation other(workers);
    other.min_workers = workers;
    const Process& coordinator = other.start_coordinator();
    other.start_agent("node", workers);
    ASSERT_TRUE(other.run_until_ended(coordinator));
    EXPECT_EQ(other.verdict(), "");
    for (const Event& step : other.events("step")) EXPECT_EQ(step.numbers.at("workers"), workers);
  }
}

TEST_F(Members, AKilledWorkerCostsOnlyTheOpenStepAndItsReplacementTakesItsSlot) {
  start(3);
  reach(9);
  const int pid = worker(1).pid();
  const actors::Time killed = head->now();
  worker(1).kill();
  reach(11);
  EXPECT_LT(head->now() - killed, 500ms) << "nobody waits for dead_after";
  ASSERT_TRUE(sim.run_until([&] { return sim.status().workers.size() == 3; }));
  EXPECT_EQ(sim.status().workers.back().slot, 2);
  EXPECT_THAT(sim.scrape(), HasSubstr("troupe_recoveries_total 1\n"));
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
  EXPECT_THAT(losses(), ElementsAre(HasSubstr("(pid " + std::to_string(pid) + " on node-1) was killed by SIGKILL")));
}

TEST_F(Members, AFrozenWorkerIsDroppedAndKilled) {
  start(2);
  reach(5);
  Process& frozen = worker(0);
  frozen.freeze();
  expect_right_result();
  EXPECT_FALSE(frozen.alive());
  EXPECT_THAT(losses(), ElementsAre(HasSubstr("on node-0) was silent for 1 s")));
}

TEST_F(Members, ASlowWorkerStaysAndAStuckOneGoes) {
  start(2);
  sim.on_accumulate = [slow = &worker(0), stuck = &worker(1)](Process& process, MicroBatch micro_batch) {
    if (&process == slow && micro_batch.step == Step{9}) process.spend(3s);
    if (&process == stuck && micro_batch.step == Step{12}) Process::hang();
  };
  reach(11);
  const actors::Time hung = head->now();
  reach(12);
  EXPECT_LT(head->now() - hung, 5s) << "its heartbeats show that it never entered the collective";
  expect_right_result();
  EXPECT_THAT(losses(), ElementsAre(HasSubstr("on node-1) was stuck for 4 s")));
}

TEST_F(Members, AShortStuckAfterBreaksUpNoJobThatGetsOn) {
  sim.settings = {"cluster.dead_after=5s", "cluster.stuck_after=500ms", "train.steps=200"};
  start(2);
  expect_right_result();
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("stuck")));
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("recover")));
}

TEST_F(Members, WhenAllAreStuckTheyGoOnlyAfterAnAbortHasNotHelped) {
  start(2);
  sim.on_accumulate = [](Process&, MicroBatch micro_batch) {
    if (micro_batch.step == Step{12}) Process::hang();
  };
  ASSERT_TRUE(sim.run_until([&] { return sim.furthest() == Step{11}; }));
  sim.run_for(5s);
  EXPECT_THAT(losses(), IsEmpty());
  sim.on_accumulate = [](Process&, MicroBatch) {};
  expect_right_result();
  EXPECT_EQ(losses().size(), 2);
}

TEST_F(Members, APausedCoordinatorBlamesNobody) {
  start(2);
  reach(5);
  for (Process* const process : sim.world().processes()) process->freeze();
  sim.run_for(1min);
  for (Process* const process : sim.world().processes()) process->thaw();
  expect_right_result();
  EXPECT_THAT(losses(), IsEmpty());
}

TEST_F(Members, ACutOffMachineIsOverwrittenWhenItReturnsAndIsNotRestarted) {
  sim.settings = {"train.steps=100"};
  start(2);
  reach(5);
  const Process& absent = worker(1);
  sim.world().cut("node-1", "head");
  sim.world().cut("node-1", "node-0");
  reach(20);
  sim.world().heal();
  expect_right_result();
  EXPECT_EQ(sim.events("step").back().numbers.at("workers"), 2);
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("the worker with pid " + std::to_string(absent.pid()))));
}

TEST_F(Members, OfThreeTheOneThatCannotReachTheOthersGoes) {
  start(3);
  reach(5);
  sim.world().cut("node-0", "node-1");
  sim.world().cut("node-0", "node-2");
  expect_right_result();
  ASSERT_THAT(losses(), Not(IsEmpty()));
  EXPECT_THAT(losses(), testing::Each(HasSubstr("on node-0) could not work with the others")));
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_F(Members, TheLastToLeaveSavesFirst) {
  start(1);
  reach(10);
  sim.terminate(*agents[0]);
  expect_exit(*agents[0], 0, "left the job");
  EXPECT_EQ(sim.status().state, Status::State::waiting);
  sim.start_agent("node-1");
  expect_right_result();
  EXPECT_EQ(sim.replayed(), 0);
}

TEST_F(Members, TooFewSaveAndWaitUntilPatienceEnds) {
  sim.min_workers = 2;
  start(2);
  reach(10);
  agents[1]->kill();
  ASSERT_TRUE(sim.run_until([&] { return sim.status().state == Status::State::waiting; }));
  EXPECT_THAT(sim.checkpoints(), ElementsAre("step-" + std::to_string(sim.status().step.number)));
  expect_exit(*head, 75, "had 1 of the 2 workers needed for 60 s");
  expect_exit(*agents[0], 75);
}

TEST_F(Members, ARestartedCoordinatorGoesOnFromTheWorkersStep) {
  for (const int machines : {1, 3}) {
    Simulation other(machines, {"eval.every=1000"});
    other.min_workers = machines;
    other.micro_batch_time = 1ms;
    Process& first = other.start_coordinator();
    other.start_agent("node", machines);
    ASSERT_TRUE(other.run_until_step(12));
    const auto workers = other.workers();
    first.kill();
    other.disk().lose_power();  // The log is gone too.
    other.run_for(20s);
    EXPECT_EQ(other.workers(), workers);
    ASSERT_TRUE(other.run_until_ended(other.start_coordinator()));
    EXPECT_EQ(other.verdict(), "");
    EXPECT_EQ(other.replayed(), 0);
  }
}

TEST_F(Members, AnAgentWaitsForALostCoordinatorOnlyUntilPatienceEnds) {
  start(1);
  reach(3);
  head->kill();
  sim.run_for(59s);
  EXPECT_TRUE(agents[0]->alive());
  expect_exit(*agents[0], 1, "could not reach the coordinator at head:7070 for 60 s");
}

TEST_F(Members, AWorkerMayLoadForLongerThanPatienceWhileThatGoesForward) {
  sim.load_time = sim.load_progress = 150s;
  start(1);
  expect_right_result();
  EXPECT_THAT(losses(), IsEmpty());
}

TEST_F(Members, PatienceCountsFromWhenLoadingLastWentForward) {
  sim.load_time = 500s;
  sim.load_progress = 100s;
  head = &sim.start_coordinator();
  sim.start_agent("node");
  sim.run_for(155s);
  EXPECT_TRUE(head->alive());
  sim.run_for(15s);
  EXPECT_FALSE(head->alive());
}

TEST_F(Members, AnAgentWaitsForACoordinatorForAsLongAsItsLoadingGoesForward) {
  struct Loader {
    std::unique_ptr<actors::Listener> listener;
    std::optional<actors::Spawned<actors::Lobby>> lobby;
  };
  sim.world().start("head", [&](Process& process) {
    auto loader = std::make_shared<Loader>(process.listen({"head", 7070}, sim.token));
    const auto progress = [&process, start = process.now()] {
      return std::min<run::Duration>(process.now() - start, 12min).count();
    };
    loader->lobby.emplace(process, "lobby").start(process.root(), *loader->listener, progress);
    return loader;
  });
  Process& agent = sim.start_agent("node");
  sim.run_for(21min);
  EXPECT_TRUE(agent.alive());
  expect_exit(agent, 1, "could not reach the coordinator at head:7070 for 600 s");
}

TEST_F(Members, AnAgentGivesUpOnAWorkerThatKeepsFailingAndNamesTheFirstCause) {
  sim.on_accumulate = [count = 0](Process& process, MicroBatch micro_batch) mutable {
    process.spend(30ms);  // Long enough that each worker has reported step 8.
    if (micro_batch == MicroBatch{{9}, 1}) throw Error("fault number " + std::to_string(++count));
  };
  start(1);
  expect_exit(*agents[0], 1, "died 3 times in a row");
  EXPECT_THAT(agents[0]->outcome()->message, HasSubstr("on node-0 failed: fault number 1"));
}

TEST_F(Members, AnAgentGivesUpOnAWorkerThatAlwaysLosesItsLinkAtTheSamePoint) {
  sim.world().tamper = [](const run::Bytes& frame, actors::Link& back) {
    const auto message = actors::decode(frame);
    const bool is_fatal = message && std::holds_alternative<actors::Evaluate>(*message);
    if (is_fatal) back.send(run::Bytes(8));
    return !is_fatal;
  };
  start(1);
  expect_exit(*agents[0], 1, "lost its link 20 times without taking the job further");
}

TEST_F(Members, AnAgentNeverGivesUpWhileItsWorkersGetSomewhere) {
  sim.settings = {"train.steps=200"};
  start(2);
  for (int step = 10; step < 200; step += 10) {
    reach(step);
    worker(1).kill();
  }
  expect_right_result();
  EXPECT_EQ(losses().size(), 19);
}

TEST_F(Members, AJoinerThatDiffersIsToldHowAndHarmsNobody) {
  sim.settings = {"train.steps=200"};
  start(1);
  const auto expect_refusal = [&](auto& setting, auto value, const std::string& words) {
    const auto usual = std::exchange(setting, value);
    expect_exit(sim.start_agent("stranger"), 2, words);
    setting = usual;
  };
  expect_refusal(sim.token, "guess", "has another token");
  expect_refusal(sim.build, "that-build", "another build, that-build, than the coordinator's this-build");
  expect_refusal(sim.toy.fingerprint, 8, "its data differs");
  expect_refusal(sim.threads, 4, "it has --threads 4, and the run has used 1");
  expect_refusal(sim.device, Device::cuda(), "its device is cuda:0, and the job runs on cpu");
  expect_right_result();
  EXPECT_EQ(sim.events("members").size(), 1);
}

TEST_F(Members, AMachineWithOtherNcclSettingsJoinsWithAWarning) {
  sim.device = Device::cuda();
  start(2);
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("NCCL")));
  sim.nccl = {{"NCCL_PROTO", "Simple"}};
  sim.start_agent("odd");
  expect_right_result();
  EXPECT_THAT(sim.transcript(), testing::ContainsRegex("settings on odd differ from those on node-.: NCCL_PROTO is"));
}

TEST_F(Members, NcclSettingsAreNotComparedWithThoseOfAMachineThatHasGone) {
  sim.device = Device::cuda();
  sim.nccl = {{"NCCL_PROTO", "Simple"}};
  start(1);
  sim.terminate(*agents[0]);
  expect_exit(*agents[0], 0);
  sim.nccl = {};
  sim.start_agent("node-0");
  expect_right_result();
  EXPECT_THAT(sim.transcript(), Not(HasSubstr("NCCL")));
}

TEST_F(Members, OneScrapeTellsTheSlowWorkerFromThoseWhoWaitForIt) {
  sim.micro_batch_time = 0ms;
  sim.min_workers = 2;
  sim.settings = {"train.steps=1000", "cluster.balance=false"};
  sim.on_accumulate = [](Process& process, MicroBatch) { process.spend(process.host() == "node-1" ? 50ms : 0ms); };
  start(2);
  reach(50);
  const auto seconds = [scrape = sim.scrape()](const std::string& phase, const std::string& slot) {
    const std::string series = "troupe_worker_seconds_total{phase=\"" + phase + "\",slot=\"" + slot + "\"} ";
    return std::stod(scrape.substr(scrape.find(series) + series.size()));
  };
  const std::string slow = sim.status().workers.at(0).host == "node-1" ? "0" : "1";
  const std::string quick = slow == "0" ? "1" : "0";
  EXPECT_GT(seconds("compute", slow), 3) << "about 50 steps of 2 micro-batches of 50 ms";
  EXPECT_GT(seconds("wait", quick), 3);
  EXPECT_LT(seconds("compute", quick) + seconds("reduce", quick) + seconds("wait", slow), 1.5);
}

}  // namespace
}  // namespace troupe::toy
