// The toy's needs: a sample takes 1,024 MiB, or as little as 256 with recomputation. Its parameters and gradients take
// 4 MiB each and its optimizer 12, and a checkpoint has 16.

#include <gmock/gmock.h>

#include "actors/runtime/simulated/process.hpp"
#include "cluster/open_run.hpp"
#include "cluster/plan.hpp"
#include "tests/actors/support/simulation.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

using testing::AllOf;
using testing::FieldsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::Le;
using testing::Not;
using testing::ThrowsMessage;

cluster::Plan toy_plan(const cluster::MemoryBudget& budget, const std::vector<std::string>& settings = {}) {
  const auto [job, workload] = load(Config::parse("train = { batch = 16, micro_batch = 1 }", "job.toml", settings), {});
  return cluster::choose_plan(*workload, job, budget);
}

/// Four CPU workers with so many MiB beside the reserve of 256, and the 16 / 4 + 16 that a save takes.
cluster::MemoryBudget four_workers_with(std::size_t mebibytes) {
  return {Device::cpu(), (mebibytes + 256 + 20) << 20, 4};
}

/// Opens a run of 16 samples a step, in a folder that lasts from one call to the next.
class Memory : public testing::Test {
 protected:
  run::Run open(const std::optional<cluster::MemoryBudget>& budget, const std::vector<std::string>& settings = {}) {
    const Config config = Config::parse("train.batch = 16", "job.toml", settings);
    auto [job, workload] = load(config, {});
    const int workers = budget ? budget->workers : 1;
    return cluster::open_run(process_, {{"/run"}, config, job, std::move(workload), workers, "", budget}).value().run;
  }

  /// On one worker, which has this many GiB and a half.
  std::int64_t micro_batch_with(std::size_t gibibytes, const std::vector<std::string>& settings = {}) {
    const auto opened = open(cluster::MemoryBudget{Device::cpu(), ((2 * gibibytes) + 1) << 29}, settings);
    EXPECT_THAT(world_.transcript.back().text, HasSubstr("each worker plans"));
    return opened.job.train.micro_batch.value();
  }

  using Sharding = Job::Sharding;
  using enum Job::Strategy;

  actors::simulated::World world_{1};
  actors::simulated::Process& process_ = world_.start("head", [](auto&) { return nullptr; });
};

TEST_F(Memory, AnUnsetMicroBatchIsTheLargestEvenPartThatFits) {
  EXPECT_EQ(micro_batch_with(16), 16);
  EXPECT_EQ(micro_batch_with(15), 8);
  EXPECT_EQ(micro_batch_with(5), 4);
}

TEST_F(Memory, ACoordinatorAloneChoosesAMicroBatchThatLeavesItsWorkersAChoice) {
  EXPECT_EQ(open(std::nullopt).job.train.micro_batch, 4);
}

TEST_F(Memory, SumsCountForTheFirstOwnerAndLoadingForTheHost) {
  constexpr std::size_t mebibyte = 1 << 20;
  const MemoryNeeds needs{
      .shards = {.gradients = 8 * mebibyte}, .largest_shard = 0, .sums = 16 * mebibyte, .loading = mebibyte};
  const cluster::MemoryBudget exactly{Device::cpu(), (256 + 4 + 4 + 1) * mebibyte, 4};
  const cluster::Footprint footprint = cluster::footprint_of(needs, {fully_sharded, 2}, 2, exactly);
  EXPECT_EQ(footprint.needed, exactly.bytes);
  EXPECT_EQ(footprint.capacity.share, 1);
  EXPECT_EQ(footprint.capacity.sums, 2);
}

TEST_F(Memory, AutoTakesTheFastestStrategyThenRecomputationThenOneCopy) {
  const auto chosen = [](std::size_t mebibytes) { return toy_plan(four_workers_with(mebibytes)).sharding; };
  EXPECT_EQ(chosen(1024 + 20), (Sharding{allreduce, 2}));
  EXPECT_EQ(chosen(1024 + 8 + 6), (Sharding{sharded, 2}));  // Two copies on four workers make a half each.
  EXPECT_EQ(chosen(1024 + 10), (Sharding{fully_sharded, 2}));
  EXPECT_THAT(chosen(1024 + 9), FieldsAre(allreduce, 2, Gt(0)));
  EXPECT_THAT(chosen(256 + 10), FieldsAre(fully_sharded, 2, Gt(0)));
  EXPECT_THAT(chosen(256 + 5), FieldsAre(fully_sharded, 1, Gt(0)));
  EXPECT_FALSE(toy_plan(four_workers_with(256 + 4)).fits);
}

TEST_F(Memory, AutoRecomputesOnlyAsMuchAsItMustAlsoUnderExact) {
  for (const std::size_t room : {1000, 700, 512, 300}) {
    const cluster::Plan plan = toy_plan(four_workers_with(room + 20), {"train.exact=true"});
    EXPECT_THAT(plan.memory.value().activations >> 20, AllOf(Le(room), Gt(room * 97 / 100)));
  }
  EXPECT_THAT(toy_plan(four_workers_with(512 + 20)).reason,
              HasSubstr("allreduce with recomputation (about 20% more computation) is the best that fits"));
}

TEST_F(Memory, AnUnsetMicroBatchShrinksBeforeAnythingIsRecomputed) {
  EXPECT_THAT(open(four_workers_with(1024 + 20)).record.sharding, FieldsAre(allreduce, 2, 0));
}

TEST_F(Memory, TheActivationBudgetIsRecordedAndKeptForSurvivors) {
  const run::Run first = open(four_workers_with(600));
  EXPECT_EQ(first.job.train.micro_batch, 1);
  EXPECT_GT(first.record.sharding.activation_budget, 0);
  const run::Status status{.state = run::Status::State::training, .workers = {{.host = "first", .device = "cpu"}}};
  process_.disk().replace(first.folder.status(), run::bytes_of(status.to_json()));
  EXPECT_EQ(open(std::nullopt).record.sharding, first.record.sharding);
}

TEST_F(Memory, WhatTheJobSettlesIsNotChosen) {
  const auto chosen = [](const std::string& setting) {
    return toy_plan(four_workers_with(1024 + 9), {setting}).sharding;
  };
  for (const char* const setting : {"train.gradient_checkpointing=false", "train.strategy=fully_sharded"}) {
    EXPECT_EQ(chosen(setting), (Sharding{fully_sharded, 1})) << setting;
  }
  EXPECT_EQ(chosen("train.copies=1"), (Sharding{fully_sharded, 1}));
  EXPECT_EQ(toy_plan(four_workers_with(9999), {"train.strategy=central"}).sharding, (Sharding{central, 2}));
}

TEST_F(Memory, TheChoiceIsRecordedWithItsReasonWhileTheJobKeepsAuto) {
  const run::Run opened = open(four_workers_with(1024 + 10));
  EXPECT_EQ(opened.record.sharding, (Sharding{fully_sharded, 2}));
  EXPECT_THAT(opened.job_text, HasSubstr(R"(strategy = "auto")"));
  EXPECT_THAT(world_.transcript.back().text, HasSubstr("fully_sharded with two copies is the best that fits"));
}

TEST_F(Memory, ACoordinatorAloneKeepsAShardingOnlyForWorkersThatMayHaveSurvived) {
  const run::RunFolder folder = open(four_workers_with(1024 + 10)).folder;
  EXPECT_EQ(open(std::nullopt).record.sharding, Sharding());

  open(four_workers_with(1024 + 10));
  const run::Status status{.state = run::Status::State::training, .workers = {{.host = "first", .device = "cpu"}}};
  process_.disk().replace(folder.status(), run::bytes_of(status.to_json()));
  EXPECT_EQ(open(std::nullopt).record.sharding, (Sharding{fully_sharded, 2}));
  EXPECT_EQ(open(std::nullopt, {"train.copies=1"}).record.sharding, (Sharding{automatic, 1}));
}

TEST_F(Memory, ABudgetOfNothingIsNoLimit) {
  const cluster::Plan plan = toy_plan({Device::cpu(), 0, 4}, {"train.strategy=sharded"});
  EXPECT_TRUE(plan.fits);
  EXPECT_EQ(plan.capacity.share, 1);
}

TEST_F(Memory, SpareMemoryIsCapacityForMoreShardsAndForSavingThem) {
  // Its half of the shards leaves 7 MiB. All shards would take 20, and 16 / 2 more to save.
  const cluster::Plan plan = toy_plan(four_workers_with(1024 + 10 + 7), {"train.strategy=fully_sharded"});
  EXPECT_DOUBLE_EQ(plan.capacity.share, 0.5 + (7.0 / 28));
}

TEST_F(Memory, AJobThatCannotFitIsRefusedWithWhatWould) {
  const auto refusal = [](const auto& matcher) { return ThrowsMessage<InputError>(matcher); };
  const auto open_fixed = [&] { micro_batch_with(5, {"train.micro_batch=8", "train.gradient_checkpointing=false"}); };
  EXPECT_THAT(open_fixed,
              refusal(AllOf(HasSubstr("train.micro_batch = 4 would fit"),
                            HasSubstr("leaving train.gradient_checkpointing unset"), Not(HasSubstr("workers with")))));
  EXPECT_THAT([&] { micro_batch_with(0); },
              refusal(AllOf(HasSubstr("even for one sample"), HasSubstr("make the model smaller"))));

  // Two copies of 20 MiB and a save of 16 are 56 in all, and each worker has 5 + 4 for its part: that takes seven.
  const cluster::MemoryBudget budget = four_workers_with(1024 + 5);
  EXPECT_THAT(toy_plan(budget, {"train.strategy=fully_sharded", "train.copies=2"}).reason,
              AllOf(HasSubstr("7 workers"), HasSubstr("train.copies = 1")));
  EXPECT_THAT(toy_plan(budget, {"train.strategy=allreduce"}).reason, HasSubstr(R"(train.strategy = "auto")"));
}

TEST_F(Memory, OnACpuSavingComesOutOfEachWorkersBudget) {
  // A sample, the state's 20 MiB and the reserve. A save takes 16 for pieces in flight, and a worker's part of 16.
  const cluster::MemoryBudget two{Device::cpu(), std::size_t{1024 + 20 + 256 + 16 + 8} << 20, 2};
  EXPECT_TRUE(toy_plan(two, {"train.strategy=allreduce"}).fits);
  EXPECT_FALSE(toy_plan({two.device, two.bytes, 1}, {"train.strategy=allreduce"}).fits);
  EXPECT_FALSE(toy_plan(two, {"train.strategy=central", "train.copies=1"}).fits);
}

TEST_F(Memory, WhereTheMicroBatchMattersNeitherWorkersNorMemoryChooseIt) {
  const auto [job, workload] =
      load(Config::parse("train = { batch = 16, gradient_checkpointing = false }"), {.micro_batch_matters = true});
  for (const int workers : {1, 16}) {
    const cluster::MemoryBudget plenty{Device::cpu(), std::size_t{99} << 30, workers};
    EXPECT_EQ(cluster::choose_plan(*workload, job, plenty).micro_batch, 4);  // A sample takes a GiB.
  }
  const cluster::Plan refused = cluster::choose_plan(*workload, job, {Device::cpu(), std::size_t{3} << 30});
  EXPECT_FALSE(refused.fits);
  EXPECT_THAT(refused.reason, HasSubstr("train.micro_batch = 2 would fit"));
}

TEST_F(Memory, AGpusReserveGrowsWithTheCardButNotForARunOfTheFirstEdition) {
  const auto fits = [](const std::string& edition, std::size_t gibibytes) {
    return toy_plan({Device::cuda(), gibibytes << 30},
                    {edition, "train.batch=77", "train.micro_batch=77", "train.strategy=allreduce"})
        .fits;
  };
  // The samples' 77 GiB and the state's 20 MiB leave less than the 4 GiB that a card of 80 keeps back.
  EXPECT_FALSE(fits("edition=2", 80));
  EXPECT_TRUE(fits("edition=2", 82));
  EXPECT_TRUE(fits("edition=1", 79));
}

TEST_F(Memory, BesideAGpuTheHostNeedsRoomForAllItsWorkersToSave) {
  // The libraries' GiB, and for each of two workers half of 16 MiB and 16 in flight.
  cluster::MemoryBudget budget{.device = Device::cuda(),
                               .bytes = std::size_t{80} << 30,
                               .workers = 2,
                               .host_bytes = std::size_t{1024 + 47} << 20,
                               .host_sharers = 2};
  EXPECT_THAT([&] { cluster::expect_fit(toy_plan(budget)); }, ThrowsMessage<InputError>(HasSubstr("beside the GPU")));
  budget.host_bytes = std::size_t{1024 + 48} << 20;
  EXPECT_TRUE(toy_plan(budget).fits);
}

TEST_F(Memory, TheCoordinatorSaysWhyAMachineCannotTakePart) {
  Simulation sim;
  sim.memory = std::size_t{1} << 20;
  sim.start_coordinator();
  ASSERT_TRUE(sim.run_until_ended(sim.start_agent("small")));
  EXPECT_THAT(sim.transcript(), HasSubstr("small has given up on a worker that failed: with train.micro_batch"));
}

TEST_F(Memory, WorkersOnOtherMachinesPlanForTheirShareOfAShardedOptimizer) {
  Simulation sim(1, {"train.strategy=sharded"});
  sim.expected_workers = 2;
  // Two samples, the reserve, half a save, the parameters and gradients, and 9 MiB: enough for half of the optimizer.
  sim.memory = std::size_t{2048 + 256 + 24 + 8 + 9} << 20;
  const auto& head = sim.start_coordinator();
  for (const char* const machine : {"first", "second"}) sim.start_agent(machine);
  ASSERT_TRUE(sim.run_until_ended(head));
  EXPECT_EQ(sim.verdict(), "") << sim.transcript();
}

}  // namespace
}  // namespace troupe::toy
