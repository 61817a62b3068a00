// What a running job tells people and Prometheus.

#include "tests/system/harness/fixture.hpp"
#include "tests/system/harness/scrape.hpp"

namespace troupe::test {
namespace {

using Watching = JobTest;

TEST_F(Watching, PromtoolAcceptsALiveScrape) {
  if (start({"promtool", "--version"}).wait() != 0) GTEST_SKIP() << "promtool is not installed";
  Process& job = train(run_, 2);
  job.await("an evaluation", [&] { return !run_.events("eval").empty(); });
  write_file(folder_ / "scrape", Scrape(run_).text);
  expect_exit(start({"sh", "-c", "promtool check metrics <\"$0\"", folder_ / "scrape"}), 0);
}

TEST_F(Watching, TheMetricsAgreeWithTheLog) {
  write_images(folder_ / "data", 140, 37);  // No short step.
  Process& job = train(run_, 2);
  job.await("a second evaluation", [&] { return run_.events("eval").size() > 1; });
  job.await_output(run_.status().metrics);
  const Scrape scrape(run_);
  const Scrape later(run_);
  await_training(job, 2);
  const Event last = run_.last_step();

  const auto between = [](double low, double high) { return testing::AllOf(testing::Ge(low), testing::Le(high)); };
  const double steps = later.value("troupe_steps_total");
  EXPECT_THAT(steps, between(7, static_cast<double>(last.step)));
  EXPECT_THAT(scrape.value("troupe_samples_total"), between(140, 20 * steps));
  EXPECT_THAT(scrape.value("troupe_step_duration_seconds_count"), between(1, steps));
  EXPECT_THAT(scrape.value("troupe_last_step_timestamp_seconds"), between(run_.events("step").at(0).time, last.time));
  EXPECT_THAT(scrape.value("troupe_loss", {"train"}), between(0, 3));
  EXPECT_THAT(scrape.value("troupe_loss", {"valid"}), between(0, 3));
  EXPECT_EQ(scrape.value("troupe_workers"), 2);
  EXPECT_EQ(scrape.value("troupe_recoveries_total"), 0);
}

TEST_F(Watching, OneScrapeShowsWhoComputesAndWhoWaits) {
  // One large micro-batch, so that one of two workers has nothing to do.
  write_images(folder_ / "data", 1024, 4);
  job_["model.channels"] = "[64, 64]";
  job_["train.batch"] = job_["train.micro_batch"] = "1024";
  job_["eval.every"] = "1000000";
  Process& job = train(run_, 2);
  job.await("ten steps", [&] { return run_.last_step().step >= 10; });

  const Scrape scrape(run_);
  const auto seconds = [&](int slot, const std::string& phase) {
    return scrape.value("troupe_worker_seconds_total", {"slot=\"" + std::to_string(slot), "phase=\"" + phase});
  };
  const int busy = seconds(0, "compute") > seconds(1, "compute") ? 0 : 1;
  const int idle = 1 - busy;
  EXPECT_GT(seconds(busy, "compute"), 2 * seconds(idle, "compute"));
  EXPECT_GT(seconds(idle, "reduce") + seconds(idle, "wait"), seconds(busy, "reduce") + seconds(busy, "wait"));
  EXPECT_GE(seconds(busy, "data"), 0);
}

TEST_F(Watching, ReplacedWorkersAddNoSeriesAndNoCounterFalls) {
  Process& job = train(run_, 3);
  job.await("a second evaluation", [&] { return run_.events("eval").size() > 1; });
  const Scrape before(run_);
  for (int slot = 0; slot < 3; ++slot) kill(await_training(job, 3)[slot], SIGKILL);
  await_training(job, 3);

  const Scrape after(run_);
  EXPECT_EQ(after.value("troupe_recoveries_total"), 3);
  EXPECT_EQ(after.series.size(), before.series.size());
  for (const auto& [name, value] : before.series) {
    if (name.find("_total") == std::string::npos) continue;
    EXPECT_GE(after.series.at(name), value) << name;
  }
}

TEST_F(Watching, StatusTellsOfALiveJobAndOfAKilledOne) {
  Process& job = train(run_, 2);
  const std::vector<pid_t> workers = await_training(job, 2);
  Process& json = troupe({"status", run_.path, "--json"});
  ASSERT_EQ(json.wait(), exit_finished);
  EXPECT_EQ(Status::parse(json.output()).state, "training");
  EXPECT_EQ(Status::parse(json.output()).pids, workers);
  expect_exit(troupe({"status", run_.path}), exit_finished, {"training", std::to_string(workers[1])});

  job.signal_all(SIGKILL);
  job.wait();
  Process& afterwards = troupe({"status", run_.path, "--json"});
  afterwards.wait();
  EXPECT_NE(Status::parse(afterwards.output()).state, "training");
}

TEST_F(Watching, ProgressComesInPlainLinesWhenNotOnATerminal) {
  job_["train.steps"] = "10";
  Process& job = train(run_, 2);
  expect_exit(job, exit_finished, {"step", "loss", "accuracy"});
  EXPECT_EQ(job.output().find_first_of("\r\x1b"), std::string::npos);
}

TEST_F(Watching, DevicesListsTheCpu) { expect_exit(troupe({"devices"}), exit_finished, {"cpu"}); }

}  // namespace
}  // namespace troupe::test
