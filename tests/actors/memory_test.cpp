#include <gmock/gmock.h>

#include "actors/runtime/simulated/process.hpp"
#include "cluster/open_run.hpp"
#include "tests/actors/support/simulation.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// The micro-batch of a run of 16 samples a step on one worker, which has this many GiB and a half.
std::int64_t micro_batch_with(std::size_t gibibytes, const std::vector<std::string>& settings = {}) {
  actors::simulated::World world(1);
  auto& process = world.start("head", [](auto&) { return nullptr; });
  const Config config = Config::parse("train.batch = 16", "job.toml", settings);
  auto [job, workload] = load(config, {});
  const cluster::MemoryBudget budget{Device::cpu(), ((2 * gibibytes) + 1) << 29};
  const auto opened = cluster::open_run(process, {{"/run"}, config, job, std::move(workload), 1, "", budget});
  EXPECT_THAT(world.transcript.back().text, HasSubstr("each worker plans"));
  return opened.value().run.job.train.micro_batch.value();
}

TEST(Memory, AnUnsetMicroBatchIsTheLargestEvenPartThatFits) {
  EXPECT_EQ(micro_batch_with(16), 16);
  EXPECT_EQ(micro_batch_with(15), 8);
  EXPECT_EQ(micro_batch_with(5), 4);
}

TEST(Memory, AJobThatCannotFitIsRefusedWithWhatWould) {
  EXPECT_THAT([] { micro_batch_with(5, {"train.micro_batch=8"}); },
              ThrowsMessage<InputError>(HasSubstr("train.micro_batch = 4 would fit")));
  EXPECT_THAT([] { micro_batch_with(0); }, ThrowsMessage<InputError>(HasSubstr("even for one sample")));
}

TEST(Memory, OnACpuItsWorkersShareTheRoomThatSavingTakes) {
  const auto [job, workload] = load(Config::parse("train = { batch = 16, micro_batch = 1 }"), {});
  // A sample, the reserve and the optimizer's 12 MiB leave 20 MiB, where three copies of that take 36.
  cluster::MemoryBudget budget{Device::cpu(), std::size_t{1024 + 256 + 12 + 20} << 20};
  EXPECT_THROW(cluster::expect_fit(*workload, job, budget), InputError);
  budget.sharers = 2;
  EXPECT_NO_THROW(cluster::expect_fit(*workload, job, budget));
}

TEST(Memory, WhereTheMicroBatchMattersNeitherWorkersNorMemoryChooseIt) {
  const auto [job, workload] = load(Config::parse("train.batch = 16"), {.micro_batch_matters = true});
  for (const int workers : {1, 16}) {
    const cluster::MemoryBudget plenty{Device::cpu(), std::size_t{99} << 30, workers};
    EXPECT_EQ(cluster::default_micro_batch(*workload, job, workers, plenty), 4);  // A sample takes a GiB.
  }
  const cluster::MemoryBudget little{Device::cpu(), std::size_t{3} << 30};
  EXPECT_THAT([&] { cluster::default_micro_batch(*workload, job, 1, little); },
              ThrowsMessage<InputError>(HasSubstr("train.micro_batch = 2 would fit")));
}

TEST(Memory, AGpusReserveGrowsWithTheCardButNotForARunOfTheFirstEdition) {
  const auto expect_fit_in = [](const std::string& edition, std::size_t gibibytes) {
    const Config config = Config::parse("train = { batch = 77, micro_batch = 77 }", "job.toml", {edition});
    const auto [job, workload] = load(config, {});
    cluster::expect_fit(*workload, job, {Device::cuda(), gibibytes << 30});
  };
  // The samples' 77 GiB and the optimizer's 12 MiB leave less than the 4 GiB that a card of 80 keeps back.
  EXPECT_THROW(expect_fit_in("edition=2", 80), InputError);
  EXPECT_NO_THROW(expect_fit_in("edition=2", 82));
  EXPECT_NO_THROW(expect_fit_in("edition=1", 79));
}

TEST(Memory, BesideAGpuTheHostNeedsRoomForSaving) {
  const auto [job, workload] = load(Config::parse("train = { batch = 16, micro_batch = 1 }"), {});
  // The libraries' GiB, and three copies of the optimizer's 12 MiB.
  cluster::MemoryBudget budget{
      .device = Device::cuda(), .bytes = std::size_t{80} << 30, .host_bytes = std::size_t{1024 + 35} << 20};
  EXPECT_THAT([&] { cluster::expect_fit(*workload, job, budget); },
              ThrowsMessage<InputError>(HasSubstr("beside the GPU")));
  budget.host_bytes = std::size_t{1024 + 37} << 20;
  EXPECT_NO_THROW(cluster::expect_fit(*workload, job, budget));
}

TEST(Memory, WorkersOnOtherMachinesPlanForTheirShareOfAShardedOptimizer) {
  Simulation sim(1, {"train.strategy=sharded"});
  sim.expected_workers = 2;
  // Two samples, the reserve, three copies of the optimizer's 12 MiB to save them, and 9 MiB: enough for half of it.
  sim.memory = std::size_t{2048 + 256 + 36 + 9} << 20;
  const auto& head = sim.start_coordinator();
  for (const char* const machine : {"first", "second"}) sim.start_agent(machine);
  ASSERT_TRUE(sim.run_until_ended(head));
  EXPECT_EQ(sim.verdict(), "") << sim.transcript();
}

}  // namespace
}  // namespace troupe::toy
