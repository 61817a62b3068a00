// What a running job tells people and Prometheus.

#include <fcntl.h>
#include <fmt/format.h>
#include <termios.h>

#include <cmath>
#include <set>
#include <thread>

#include "tests/system/harness/fixture.hpp"
#include "tests/system/harness/prometheus.hpp"
#include "tests/system/harness/scrape.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

class Watching : public JobTest {
 protected:
  /// HOST:PORT of the job in `run_`.
  std::string target() const {
    const std::string url = run_.status().metrics;
    return url.substr(url.find("//") + 2, url.rfind('/') - url.find("//") - 2);
  }

  std::string get(const std::string& path) const { return http_get("http://" + target() + path); }
};

/// A pseudo-terminal, which becomes the controlling one of a process that is started behind `prefix`.
class Terminal {
 public:
  Terminal() {
    if (grantpt(master_) != 0 || unlockpt(master_) != 0) throw std::runtime_error("there is no pseudo-terminal");
  }
  Terminal(const Terminal&) = delete;
  ~Terminal() { close(master_); }

  Words prefix() const { return {"sh", "-c", R"(TERM=xterm exec "$@" <>"$0" >&0 2>&0)", ptsname(master_)}; }
  void type(char key) const { ASSERT_EQ(write(master_, &key, 1), 1); }

  tcflag_t modes() const {
    termios settings{};
    tcgetattr(master_, &settings);
    return settings.c_lflag;
  }

  /// All so far.
  const std::string& output() {
    for (char letter = 0; read(master_, &letter, 1) == 1;) output_ += letter;
    return output_;
  }

  bool has_shown(std::string_view text) { return output().find(text) != std::string::npos; }

 private:
  int master_ = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  std::string output_;
};

void expect_data_for_each_panel(const Prometheus& prometheus, const std::string& target) {
  const Words queries = dashboard_queries(target);
  EXPECT_GT(queries.size(), 20);
  for (const std::string& query : queries) {
    await(query, [&] {
      const auto samples = prometheus.query(query);
      return !samples.empty() && std::isfinite(samples.front().value);
    });
  }
}

/// Lets the worker of this slot run only now and then, until the alert and a scrape both name it. Its
/// micro-batches are so short that it is seldom stopped within one.
void expect_straggler_to_show(const Prometheus& prometheus, const RunFolder& run, int slot) {
  const std::jthread brake([pid = run.status().pids.at(slot)](const std::stop_token& done) {
    for (; !done.stop_requested(); std::this_thread::sleep_for(1ms)) {
      kill(pid, SIGSTOP);
      std::this_thread::sleep_for(20ms);
      kill(pid, SIGCONT);
    }
  });
  await("the straggler to show", [&] {
    const Scrape scrape(run);
    const auto lag = [&](int which) {
      return scrape.value("troupe_worker_lag_seconds_total", {fmt::format("slot=\"{}\"", which % 3)});
    };
    return lag(slot) > 2 * std::max(lag(slot + 1), lag(slot + 2)) &&
           !prometheus.query(fmt::format("ALERTS{{alertname='TroupeStraggler',slot='{}'}}", slot)).empty();
  });
}

TEST_F(Watching, TheAlertRulesPassTheirTests) {
  if (start({"promtool", "--version"}).wait() != 0) GTEST_SKIP() << "promtool is not installed";
  expect_exit(start({"promtool", "test", "rules", prometheus_files() / "alerts_test.yml"}), 0);
}

TEST_F(Watching, TheDashboardsMeansLeaveOutASlotWhoseWorkerIsGone) {
  if (start({"promtool", "--version"}).wait() != 0) GTEST_SKIP() << "promtool is not installed";
  const auto query_of = [queries = dashboard_queries("a")](std::string_view metric) {
    return queries.at(
        std::ranges::find_if(queries, [&](const auto& query) { return query.find(metric) != query.npos; }) -
        queries.begin());
  };
  write_file(folder_ / "test.yml", fmt::format(R"(
tests:
  - interval: 16s
    input_series:
      - {{ series: 'troupe_worker_info{{instance="a",slot="0"}}', values: 1x9 }}
      - {{ series: 'troupe_worker_seconds_total{{instance="a",slot="0",phase="compute"}}', values: 64+16x9 }}
      - {{ series: 'troupe_worker_seconds_total{{instance="a",slot="1",phase="compute"}}', values: 64x9 }}
      - {{ series: 'troupe_reduced_bytes_total{{instance="a",slot="0"}}', values: 64+64x9 }}
      - {{ series: 'troupe_reduced_bytes_total{{instance="a",slot="1"}}', values: 64x9 }}
    promql_expr_test:
      - {{ expr: 'round({}, 0.5)', eval_time: 2m, exp_samples: [{{ labels: '{{phase="compute"}}', value: 1 }}] }}
      - {{ expr: 'round({})', eval_time: 2m, exp_samples: [{{ labels: '{{}}', value: 4 }}] }}
)",
                                               query_of("troupe_worker_seconds"), query_of("troupe_reduced_bytes")));
  expect_exit(start({"promtool", "test", "rules", folder_ / "test.yml"}), 0);
}

TEST_F(Watching, ARealPrometheusFillsTheDashboardFindsAStragglerAndSeesNoTraceOfThirtyReplacements) {
  if (start({"prometheus", "--version"}).wait() != 0) GTEST_SKIP() << "prometheus is not installed";
  prefix_ = {"env", "LD_LIBRARY_PATH=" + (program_folder() / "../lib/mock").string(),
             "TROUPE_WATCH_GPU=GPU-00112233-4455-6677-8899-aabbccddeeff"};
  Process& job = train(run_, 3);
  await_training(job, 3);
  Prometheus prometheus(folder_ / "prometheus", target());
  prometheus.await_scrape();
  expect_data_for_each_panel(prometheus, target());
  const auto is = [&](const std::string& claim) { return !prometheus.query(claim).empty(); };
  job.await("all GPUs", [&] { return is("count(troupe_gpu_power_watts == 512.5) == 3"); });
  EXPECT_TRUE(is("min(troupe_reduced_bytes_total) * min(troupe_worker_memory_bytes) > 0"));
  expect_straggler_to_show(prometheus, run_, 1);

  const std::string all = R"({__name__=~"troupe_.*"})";
  const std::size_t series = prometheus.query(all).size();
  for (int kills = 1; kills <= 30; ++kills) {
    kill(await_training(job, 3)[kills % 3], SIGKILL);
    if (kills % 10 != 0) continue;
    job.await("the replacements", [&] { return is(fmt::format("sum(troupe_worker_restarts_total) == {}", kills)); });
  }
  job.await("as many series as before", [&] { return prometheus.query(all).size() == series; });
  EXPECT_TRUE(is(fmt::format("count(last_over_time({}[1h])) == {}", all, series))) << "none came and went";
  const auto counters = prometheus.query("group by (__name__) ({__name__=~'troupe_.*_(total|count|sum|bucket)'})");
  EXPECT_GT(counters.size(), 10);
  for (const auto& counter : counters) {
    const std::string& name = counter.labels.at("__name__");
    EXPECT_TRUE(is(fmt::format("max(resets({}[1h])) == 0", name))) << name;
  }
  job.await("the alert", [&] { return is("ALERTS{alertname='TroupeRestartLoop'}"); });
}

TEST_F(Watching, ThePortServesHealthStatusAndThePageBeforeAnyWorkerAndASilentVisitorHoldsUpNothing) {
  Process& job = coordinator();
  job.await_output("/metrics");
  EXPECT_EQ(get("/healthz"), "ok\n");
  EXPECT_EQ(Status::parse(get("/status")).state, "starting");
  EXPECT_THAT(get("/"),
              testing::AllOf(HasSubstr("<!doctype html>"), HasSubstr(R"("live":true)"), Not(HasSubstr("src="))));

  const Socket silent = Socket::connect(std::stoi(target().substr(target().find(':') + 1)));
  silent.offer("GET /metrics HTTP/1.1\r\n");
  agent(2);
  await_training(job, 2);
  EXPECT_THAT(get("/report.json"), HasSubstr(R"("state":"training")"));
}

TEST_F(Watching, AShortJobLeavesItsReportEventsAndTrace) {
  job_["train.steps"] = "7";
  expect_exit(train(run_, 2, {"--trace-steps", "7-3"}), exit_bad_input, {"7-3"});
  expect_exit(train(run_, 2, {"--trace"}), exit_finished, {"7 steps in", "% compute", "report.html", "trace.json"});
  EXPECT_THAT(read_file(run_.path / "report.html"), HasSubstr(R"("live":false)"));
  EXPECT_THAT(read_file(run_.path / "tensorboard/events.out.tfevents.troupe.000001"), HasSubstr("valid/accuracy"));
  for (const char* const name : {"worker 0 (cpu", "worker 1 (cpu", "step 1\"", "step 7\"", "reduce bucket"}) {
    EXPECT_THAT(read_file(run_.path / "trace.json"), HasSubstr(name));
  }
}

TEST_F(Watching, ATerminalGetsALiveViewThatHoldsUpNothingAndIsGoneAfterCtrlC) {
  Terminal terminal;
  const tcflag_t modes = terminal.modes();
  prefix_ = terminal.prefix();
  Process& job = train(run_, 2);
  const std::vector<pid_t> workers = await_training(job, 2);
  job.await("a row for each worker", [&] { return terminal.has_shown(fmt::format(" {}  ", workers[1])); });

  terminal.type(CSTOP);
  kill(workers[1], SIGKILL);
  await_training(job, 2);
  const std::size_t evaluations = run_.events("eval").size();
  job.await("more evaluations", [&] { return run_.events("eval").size() > evaluations + 1; });
  terminal.type(CSTART);
  job.await("the warning", [&] { return terminal.has_shown("was killed by SIGKILL\r\n"); });

  terminal.type(CINTR);
  await("the end", [&] { return terminal.output(), job.has_ended(); });
  EXPECT_EQ(job.wait(), exit_stopped);
  const std::string& output = terminal.output();
  EXPECT_THAT(output.substr(output.rfind('\x1b')),
              testing::AllOf(testing::StartsWith("\x1b[J"), HasSubstr("report.html")));
  EXPECT_THAT(output, Not(HasSubstr("\x1b[?"))) << "which would hide the cursor, or switch screens";
  EXPECT_EQ(terminal.modes(), modes);
}

using Gauging = DeviceTest;
TROUPE_ON_EACH_DEVICE(Gauging);

TEST_P(Gauging, AWorkerTellsOfItsGpuIfItHasOne) {
  const bool on_gpu = device_ != "cpu";
  Process& job = train(run_, 1);
  await_training(job, 1);
  job.await("a heartbeat", [&] {
    const Scrape scrape(run_);
    return scrape.value("troupe_worker_memory_bytes") > 0 &&
           (scrape.text.find("troupe_gpu_") != std::string::npos) == on_gpu;
  });
  if (!on_gpu) return;
  const Scrape scrape(run_);
  EXPECT_GT(scrape.value("troupe_gpu_memory_used_bytes"), 0);
  EXPECT_GT(scrape.value("troupe_gpu_memory_capacity_bytes"), scrape.value("troupe_gpu_memory_used_bytes"));
}

TEST_F(Watching, PromtoolAcceptsALiveScrape) {
  if (start({"promtool", "--version"}).wait() != 0) GTEST_SKIP() << "promtool is not installed";
  Process& job = train(run_, 2);
  job.await("an evaluation", [&] { return !run_.events("eval").empty(); });
  write_file(folder_ / "scrape", Scrape(run_).text);
  expect_exit(start({"sh", "-c", "promtool check metrics <\"$0\"", folder_ / "scrape"}), 0);
}

TEST_F(Watching, AScrapeHasOnlyTheDocumentedLabelsAndNothingOfTheUsersText) {
  std::filesystem::rename(folder_ / "data", folder_ / "private-data");
  job_["data.path"] = "'private-data'";
  run_.path = folder_ / "private-run";
  Process& job = train(run_, 1);
  job.await("a second evaluation", [&] { return run_.events("eval").size() > 1; });
  ASSERT_THAT(get("/report.json"), testing::AllOf(HasSubstr("private-data"), HasSubstr("private-run")));

  const Scrape scrape(run_);
  EXPECT_THAT(scrape.text, Not(HasSubstr("private")));
  std::set<std::string> labels;
  for (std::size_t end = 0; (end = scrape.text.find("=\"", end + 1)) != std::string::npos;) {
    const std::size_t begin = scrape.text.find_last_of("{,", end) + 1;
    labels.insert(scrape.text.substr(begin, end - begin));
  }
  EXPECT_THAT(labels, testing::ElementsAre("actor", "device", "host", "le", "name", "phase", "slot", "split", "state"));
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
  job.await("a heartbeat of each", [&] {
    const Scrape scrape(run_);
    return std::min(scrape.value("troupe_reduced_bytes_total", {"slot=\"0"}),
                    scrape.value("troupe_reduced_bytes_total", {"slot=\"1"})) > 2e6;  // Of ten steps or so.
  });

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
  job.await("the last series to appear", [&] { return Scrape(run_).series.contains("troupe_flops_per_second"); });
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
