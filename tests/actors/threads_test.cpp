// The actors on real threads, links and files, with each "process" a thread of this one: what the sanitizers look at.

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "actors/runtime/real/environment.hpp"
#include "cluster/coordinator.hpp"
#include "cluster/open_run.hpp"
#include "cluster/worker.hpp"
#include "tests/actors/support/toy.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::toy {
namespace {

using namespace actors;

Outcome work(const Endpoint& coordinator, int place, const Options& toy) {
  const auto environment = RealEnvironment::make();
  const auto make_transport = [heart = std::this_thread::get_id()](const collective::TransportOptions& options) {
    EXPECT_NE(std::this_thread::get_id(), heart) << "a GPU that is slow to start must hold up no heartbeat";
    return collective::make_transport(options);
  };
  const cluster::Worker worker(*environment,
                               {.worker_config = {to_string(coordinator), "token", {.place = place, .device = "cpu"}},
                                .load = [&](const std::string& job) { return load(Config::parse(job), toy); },
                                .make_transport = make_transport});
  Outcome outcome = environment->run();
  environment->join();
  return outcome;
}

TEST(OnRealThreads, AJobComesThroughALossAndAJoinWithThePlainLoopsBytes) {
  const Config config = Config::parse(R"(
    train = { steps = 60, batch = 8, micro_batch = 1, exact = true }
    checkpoint = { every = 20 }
    cluster = { dead_after = "60s", patience = "2min" })");
  const auto environment = RealEnvironment::make();
  const RunFolder folder{std::filesystem::path(testing::TempDir()) / ("troupe-" + environment->secret())};
  real_disk().make_folder(folder.root);
  auto [job, workload] = load(config, {});
  const auto listener = environment->listen({}, "token");
  const cluster::Coordinator coordinator(
      *environment, cluster::open_run(*environment, {folder, config, job, std::move(workload)}).value().run,
      {.quorum = {3, 3}, .listener = listener.get(), .trace = Range()});
  std::jthread visitor([&](const std::stop_token& done) {
    for (; !done.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
      for (const char* const path : {"/", "/metrics", "/status", "/healthz"}) EXPECT_TRUE(coordinator.page(path));
    }
  });

  const Options failing{.on_accumulate = [](MicroBatch micro_batch) {
    if (micro_batch.step == Step{25}) throw Error("out of memory");
  }};
  std::vector<std::future<Outcome>> workers;
  for (const int place : {0, 1}) {
    workers.push_back(std::async(std::launch::async, work, listener->endpoint(), place, Options()));
  }
  workers.push_back(std::async(std::launch::async, [&] {
    EXPECT_EQ(work(listener->endpoint(), 2, failing).message, "out of memory");
    return work(listener->endpoint(), 2, {});
  }));

  EXPECT_THAT(environment->run().message, testing::StartsWith("finished 60 steps"));
  environment->join();
  visitor = {};
  for (auto& worker : workers) EXPECT_EQ(worker.get().exit_status(), 0);
  EXPECT_EQ(weights_of(safetensors::load(folder.model())), train_plainly(config, {}).weights.back());
  EXPECT_THAT(coordinator.scrape(), testing::HasSubstr("troupe_steps_total 60\n"));
  real_disk().remove(folder.root);
}

}  // namespace
}  // namespace troupe::toy
