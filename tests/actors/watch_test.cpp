// What a job shows of itself: the page, TensorBoard's events, the trace and the terminal view.

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>

#include "actors/runtime/real/meters.hpp"
#include "monitoring/progress.hpp"
#include "monitoring/terminal_view.hpp"
#include "monitoring/trace.hpp"
#include "run/json.hpp"
#include "tests/actors/support/scenario.hpp"
#include "troupe/core/error.hpp"

namespace troupe::toy {
namespace {

using namespace actors;
using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

template <class Number>
Number take(std::string_view& bytes) {
  Number number{};
  std::memcpy(&number, std::string(bytes.substr(0, sizeof number)).append(sizeof number, 0).data(), sizeof number);
  bytes = bytes.substr(sizeof number);
  return number;
}

std::uint64_t take_varint(std::string_view& bytes) {
  const auto byte = take<std::uint8_t>(bytes);
  return byte < 128 ? byte : (byte - 128) + (128 * take_varint(bytes));
}

/// A protobuf message's fields by number, each as the bytes of its value.
std::multimap<std::uint64_t, std::string_view> fields_of(std::string_view message) {
  std::multimap<std::uint64_t, std::string_view> fields;
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message);
    std::string_view behind = message;
    if (key % 8 == 0) take_varint(behind);
    const std::size_t size = key % 8 == 0   ? message.size() - behind.size()
                             : key % 8 == 1 ? 8
                             : key % 8 == 5 ? 4
                                            : take_varint(message);
    fields.emplace(key / 8, message.substr(0, size));
    message = message.substr(size);
  }
  return fields;
}

constexpr std::uint32_t crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc & 1) != 0 ? (crc >> 1) ^ 0x82f63b78 : crc >> 1;
  }
  return ~crc;
}
static_assert(crc32c("123456789") == 0xe3069283, "the check value of CRC-32C");

std::string_view take_checked(std::string_view& file, std::size_t size) {
  const std::string_view bytes = file.substr(0, size);
  file = file.substr(size);
  const std::uint32_t crc = crc32c(bytes);
  EXPECT_EQ(take<std::uint32_t>(file), ((crc >> 15) | (crc << 17)) + 0xa282ead8);
  return bytes;
}

using Scalars = std::vector<std::pair<std::uint64_t, float>>;

class Watched : public Scenario {
 protected:
  std::string file(const std::filesystem::path& path) { return std::string(text_of(sim.disk().read_all(path))); }

  /// Of all event files, as a reader that knows nothing of restarts sees them.
  Scalars scalars(std::string_view tag) {
    Scalars found;
    for (const std::string& name : sim.disk().list(sim.folder().tensorboard())) {
      EXPECT_THAT(name, HasSubstr("tfevents"));
      const std::string contents = file(sim.folder().tensorboard() / name);
      for (std::string_view rest = contents; !rest.empty();) {
        std::string_view length = take_checked(rest, 8);
        const auto event = fields_of(take_checked(rest, take<std::uint64_t>(length)));
        if (!event.contains(5)) continue;
        for (const auto& [one, entry] : fields_of(event.find(5)->second)) {
          auto value = fields_of(entry);
          std::string_view step = event.find(2)->second;
          if (value.find(1)->second == tag) found.emplace_back(take_varint(step), take<float>(value.find(2)->second));
        }
      }
    }
    return found;
  }

  Scalars logged(std::string_view kind, const std::string& key) {
    Scalars found;
    for (const Event& event : sim.events(kind)) found.emplace_back(event.numbers.at("step"), event.numbers.at(key));
    return found;
  }

  Json report() {
    const std::string page = file(sim.folder().report());
    const std::size_t begin = page.find('>', page.find(R"(<script id="data")")) + 1;
    return Json::parse(page.substr(begin, page.find("</script>", begin) - begin));
  }

  static std::vector<std::string> kinds_of(const Json& marks) {
    std::vector<std::string> kinds;
    for (const Json& mark : marks) kinds.push_back(mark.at(0));
    return kinds;
  }

  void expect_all_to_follow_the_log() {
    EXPECT_EQ(scalars("train/loss"), logged("step", "loss"));
    EXPECT_EQ(scalars("valid/loss"), logged("eval", "loss"));
    const Json data = report();
    const Scalars losses = logged("step", "loss");
    ASSERT_EQ(data.at("points").size(), losses.size());
    for (const auto& [step, loss] : losses) {
      EXPECT_NEAR(data.at("points").at(step - 1).at(4).get<double>(), loss, 1e-4 * loss);
    }
    EXPECT_EQ(data.at("metrics").at(0).at("points").size(), sim.events("eval").size());
  }
};

TEST_F(Watched, TheReportAndTheEventsHaveEachStepOnceAfterARewindAndAResume) {
  sim.settings = {"train.steps=200", "checkpoint.every=50"};
  start(1);
  reach(90);
  ASSERT_GT(scalars("train/loss").size(), 50);
  worker(0).kill();
  reach(140);
  sim.terminate(*head);
  expect_exit(*head, 75);
  expect_all_to_follow_the_log();
  EXPECT_THAT(kinds_of(report().at("own_marks")), testing::ElementsAre("started", "rewound"));
  EXPECT_EQ(report().at("recoveries"), 1);
  const Json first_start = report().at("own_marks").at(0);
  sim.disk().remove(sim.folder().report());

  start(2);
  expect_right_result();
  expect_all_to_follow_the_log();
  const Json data = report();
  EXPECT_THAT(kinds_of(data.at("own_marks")), testing::ElementsAre("started", "started"));
  EXPECT_EQ(data.at("own_marks").at(0), first_start);
  EXPECT_THAT(kinds_of(data.at("logged_marks")), testing::ElementsAre("joined", "lost", "joined"));
  EXPECT_EQ(data.at("recoveries"), 0);
  EXPECT_EQ(data.at("slots").at(0).at("restarts"), 1);
  EXPECT_EQ(data.at("slots").at(1).at("restarts"), 0);
  EXPECT_THAT(sim.transcript(), HasSubstr("/run/report.html"));
  EXPECT_EQ(sim.disk().list(sim.folder().tensorboard()).size(), 3) << "a reader whose file is gone never moves on";
}

TEST_F(Watched, ADamagedReportAndAKilledCoordinatorCostNoStepOfTheCurves) {
  start(2);
  reach(20);
  head->kill();
  sim.disk().write(sim.folder().report(), file(sim.folder().report()).find("\"points\""), {});
  head = &sim.start_coordinator();
  expect_right_result();
  expect_all_to_follow_the_log();
}

TEST_F(Watched, AJobThatIsResumedBetweenEvaluationsShowsTheLastOne) {
  sim.settings = {"train.steps=200", "eval.every=100"};
  start(1);
  reach(110);
  sim.terminate(*head);
  expect_exit(*head, 75);
  head = &sim.start_coordinator();
  sim.run_for(1s);
  const std::string scrape = sim.scrape();
  const std::string series = R"(troupe_loss{split="valid"})";
  ASSERT_THAT(scrape, HasSubstr(series));
  EXPECT_FLOAT_EQ(std::stof(scrape.substr(scrape.find(series) + series.size())), logged("eval", "loss").at(0).second);
}

TEST_F(Watched, AJobWithNoHeldOutDataHasNoChartsThatWaitForIt) {
  sim.toy.valid_samples = 0;
  start(1);
  expect_exit(*head, 0);
  EXPECT_EQ(report().at("metrics"), Json::array());
}

TEST_F(Watched, AnExporterThatHangsHoldsUpNoStepEvaluationOrCheckpoint) {
  sim.disk().before_write = [&](const std::filesystem::path& path) {
    if (path.parent_path() == sim.folder().tensorboard()) Process::hang();
  };
  sim.settings = {"train.steps=100"};
  start(2);
  ASSERT_TRUE(sim.run_until([&] { return sim.status().state == Status::State::finished; }));
  EXPECT_EQ(sim.verdict(), "");
  EXPECT_THAT(scalars("train/loss"), testing::IsEmpty());
}

TEST_F(Watched, AnExporterThatFailsWarnsOnceAndCatchesUpAtTheEnd) {
  sim.disk().before_write = [&](const std::filesystem::path& path) {
    if (path.parent_path() == sim.folder().tensorboard() && sim.furthest() < Step{90}) throw Error("no room");
  };
  sim.settings = {"train.steps=100"};
  start(2);
  expect_right_result();
  expect_all_to_follow_the_log();
  EXPECT_EQ(
      std::ranges::count(sim.world().transcript, "warning: no room; training goes on", &simulated::World::Line::text),
      1);
}

TEST_F(Watched, NamesAndMessagesStayText) {
  const std::string host = "</script><b>\"\\\x1b[2J\xff";
  sim.world().screen = {100, 30};
  start(1);
  sim.start_agent(host);
  ASSERT_TRUE(sim.run_until([&] { return sim.world().view.find("<b>") != std::string::npos; }));
  EXPECT_THAT(sim.world().view, Not(HasSubstr("\x1b[2J")));
  EXPECT_THAT(sim.scrape(), HasSubstr("host=\"</script><b>\\\"\\\\?[2J?\""));
  EXPECT_THAT(sim.page("/").body, Not(HasSubstr("<b>")));
  expect_right_result();
  EXPECT_EQ(sim.world().view, "");
  EXPECT_EQ(report().at("slots").at(1).at("host"), "</script><b>\"\\\x1b[2J\uFFFD");
}

TEST_F(Watched, ACoordinatorIsHealthyWhileItWaitsForWorkersAndNotWhileItStandsStill) {
  head = &sim.start_coordinator();
  sim.run_for(30s);
  EXPECT_TRUE(sim.page("/healthz").healthy);
  EXPECT_EQ(Json::parse(sim.page("/status").body).at("state"), "starting");
  head->freeze();
  sim.run_for(11s);
  EXPECT_FALSE(sim.page("/healthz").healthy);
}

TEST_F(Watched, ATraceHasTheChosenStepsOfEachWorkerInSlicesThatNest) {
  sim.trace = parse_traced_steps("27-30");
  start(2);
  expect_right_result();
  std::map<std::string, int> counts;
  std::map<int, std::vector<int>> open_until;  // By track.
  const Json trace = Json::parse(file(sim.folder().trace()));
  for (const Json& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    ++counts[event.at("name")];
    std::vector<int>& ends = open_until[event.at("tid")];
    const int end = event.at("ts").get<int>() + event.at("dur").get<int>();
    while (!ends.empty() && ends.back() <= event.at("ts")) ends.pop_back();
    EXPECT_TRUE(ends.empty() || end <= ends.back()) << event;
    ends.push_back(end);
  }
  EXPECT_EQ(open_until.size(), 4);
  EXPECT_EQ(std::tuple(counts["step 26"], counts["step 27"], counts["step 30"]), std::tuple(0, 2, 2));
  EXPECT_EQ(counts["micro-batch"], 4 + 2 + 4 + 4) << "step 28 has one micro-batch, and an empty share";
  EXPECT_EQ(counts["update"], 2 * 4);
  EXPECT_GE(counts["reduce bucket"], 2 * 4);
  for (const char* const text : {"", "0-5", "5-4", "5-", "-5", "1-2-3", "a", "1-99999999999999999999"}) {
    EXPECT_THROW(parse_traced_steps(text), InputError) << text;
  }
}

TEST_F(Watched, OneScrapeShowsAWorkerThatComputesSlowlyAndBlamesNobodyForALargerShare) {
  sim.settings = {"train.steps=1000", "train.batch=20"};
  sim.toy.train_samples = 1'000'000;
  sim.micro_batch_time = {};
  sim.on_accumulate = [](Process& process, MicroBatch) { process.spend(process.host() == "node-1" ? 300ms : 100ms); };
  start(3);
  reach(40);
  const std::string scrape = sim.scrape();
  for (const Status::Worker& worker : sim.status().workers) {
    const auto value = [&](std::string_view name) {
      const std::string series = fmt::format("{}{{slot=\"{}\"}}", name, worker.slot);
      return std::stod(scrape.substr(scrape.find(series) + series.size()));
    };
    EXPECT_NEAR(value("troupe_worker_micro_batch_seconds"), worker.host == "node-1" ? 0.3 : 0.1, 0.001);
    EXPECT_LT(value("troupe_worker_lag_seconds_total"), 1) << "of some 20 s";
  }
}

TEST_F(Watched, ASlowJobsSpeedIsNotRoundedToNothing) {
  sim.settings = {"train.steps=3", "train.batch=1", "train.micro_batch=1", "cluster.stuck_after='5min'"};
  sim.micro_batch_time = 2500ms;
  start(1);
  expect_exit(*head, 0);
  EXPECT_THAT(sim.transcript(), testing::ContainsRegex(", 0\\.[0-9]+ samples/s over all"));
}

TEST_F(Watched, TheSpeedIsAlsoGivenInTokensAndAsAShareOfThePeakOfAllGpus) {
  sim.settings = {"train.steps=1000", "train.batch=6", "train.micro_batch=1", "cluster.balance=false"};
  sim.toy.train_samples = 1'000'000;
  sim.toy.work = {.tokens = 1000, .flops = 104e12};
  sim.device = Device::cuda(0);
  sim.device_name = "NVIDIA A100-SXM4-80GB";
  sim.micro_batch_time = 1s;
  start(2);
  sim.start_agent("one-gpu-for-two", 2);
  reach(30);
  const auto value = [scrape = sim.scrape()](const std::string& name) {
    return std::stod(scrape.substr(scrape.find("\n" + name + " ") + name.size() + 2));
  };
  const double samples = value("troupe_samples_per_second");
  const double share = samples * 104e12 / (3 * 312e12);  // The four workers have three cards.
  ASSERT_GT(samples, 1);
  EXPECT_NEAR(value("troupe_tokens_per_second") / samples, 1000, 1e-6);
  EXPECT_NEAR(value("troupe_flops_per_second") / samples, 104e12, 1e5);
  EXPECT_NEAR(value("troupe_peak_flops_ratio"), share, 1e-9);
  const Json page = Json::parse(sim.page("/report.json").body);
  EXPECT_EQ(page.at("tokens_a_sample"), 1000);
  EXPECT_NEAR(page.at("share_of_peak"), share, 1e-9);
}

TEST_F(Watched, AnUnknownCardHasNoShareOfPeakAndImagesHaveNoTokens) {
  sim.toy.work = {.flops = 1e9};
  sim.device = Device::cuda(0);
  sim.device_name = "NVIDIA H100 80GB HBM3 MIG 1g.10gb";
  sim.micro_batch_time = 100ms;
  start(1);
  reach(10);
  EXPECT_THAT(sim.scrape(), HasSubstr("troupe_flops_per_second"));
  EXPECT_THAT(sim.scrape(), Not(testing::ContainsRegex("tokens_per_second|peak_flops_ratio")));
}

TEST(TheStepLine, HasTokensAndTheShareOfPeakWhereTheyAreKnown) {
  const auto line = [](const SampleWork& work, double peak) {
    Progress progress(Step{10});
    progress.stepped({.step = {1}, .time = 100, .duration = 500ms, .workers = 1}, 8);
    return progress.line(work, peak).value();
  };
  EXPECT_THAT(line({.tokens = 128, .flops = 3e12}, 1e14), HasSubstr("16 samples/s  2048 tokens/s  48% of peak  1 w"));
  EXPECT_THAT(line({.flops = 3e12}, 0), HasSubstr("16 samples/s  1 worker"));
}

TEST_F(Watched, StepsToTraceThatNeverRunAreWarnedOf) {
  sim.trace = parse_traced_steps("500-520");
  start(1);
  expect_right_result();
  EXPECT_THAT(sim.transcript(), HasSubstr("none of the steps to trace has run"));
  EXPECT_FALSE(sim.disk().size(sim.folder().trace()));
}

TEST_F(Watched, APageThatAsksOnceASecondSeesTheEnd) {
  start(2);
  Json seen;
  for (int second = 0; head->alive() && second < 60; ++second) {
    seen = Json::parse(sim.page("/report.json").body);
    sim.run_for(1s);
  }
  expect_right_result();
  EXPECT_EQ(seen.at("state"), "finished");
  EXPECT_EQ(seen.at("points").size(), 30);
}

TEST(TheHistory, OfAMillionStepsIsSmallAndKeepsEachSpikeAndTheLatestOfAll) {
  History history;
  constexpr std::int64_t steps = 1'000'003;
  for (std::int64_t step = 1; step <= steps; ++step) {
    const auto time = static_cast<double>(step);
    history.add({{step}, time, LogEntry::Stepped{{step == 777'777 ? 50.0 : 1.0, 1, 1}, 8, 2}});
    if (step % 100 == 3) history.add({{step}, time, Scores{{"loss", 1}}});
    if (step % 1000 == 3) history.add({{step}, time, LogEntry::Members{1, "lost", std::string(2000, 'x')}});
  }
  History::Point all;
  for (const History::Point& point : history.points()) all.absorb(point);
  EXPECT_EQ(history.points().size(), 977) << "of 1,024 steps each";
  EXPECT_EQ(std::tuple(all.step.number, all.samples, all.most_loss, all.loss_sum),
            std::tuple(steps, 8 * steps, 50, steps + 49));
  EXPECT_EQ(history.evaluations().size(), 313 + 1) << "every 32nd of 10,001, and the latest";
  EXPECT_EQ(history.evaluations().at(2).step, Step{6403});
  EXPECT_EQ(history.evaluations().back().step, Step{steps});
  EXPECT_EQ(history.marks().size(), 400);
  EXPECT_LT(history.marks().back().text.size(), 500);
}

TEST(TheHistory, ReadsMembersThatWereLoggedWithoutTheirStartAndSlot) {
  History history;
  const std::string old = R"({"event":"members","step":4,"time":9,"workers":1,"reason":"r","change":"joined")";
  for (const char* const more : {"}", "}", R"(,"started":8,"slot":0})", R"(,"started":8,"slot":0})"}) {
    history.add(LogEntry::parse(old + more).value());
  }
  EXPECT_EQ(history.marks().at(0).more, 3);
  EXPECT_EQ(history.restarts(0), 1);
  ASSERT_EQ(history.starts().size(), 1);
  EXPECT_EQ(history.starts()[0].text, "the job was started again");
}

TEST(TheTerminalView, FitsAnyScreenAndShowsTheSlowestOfManyWorkers) {
  Board board;
  board.status.last_step = {100};
  const auto history = std::make_shared<History>();
  for (int step = 1; step <= 50; ++step) {
    const StepResult result{step == 9 ? std::nan("") : 1.0 / step};
    history->add({{step}, 0, LogEntry::Stepped{result}});
    board.stepped({{step}, result}, 1);
  }
  board.history = history;
  for (int slot = 0; slot < 64; ++slot) {
    board.status.workers.push_back({slot, slot == 41 ? "laggard" : "node", 1000 + slot, "cpu"});
    board.spent({slot}, {{.compute = 1s}, 1, slot == 41 ? 3s : 1s}, {});
  }
  for (const Screen screen : {Screen{39, 4}, {50, 10}, {79, 22}, {300, 100}}) {
    const std::string view = terminal_view(board, screen);
    EXPECT_LT(std::ranges::count(view, '\n'), screen.rows);
    EXPECT_THAT(view, HasSubstr("step 50/100"));
    EXPECT_EQ(view.find("laggard") != std::string::npos, screen.rows >= 10) << view;
  }
}

TEST(AGpu, IsReadThroughNvmlAsFarAsThatAnswers) {
  EXPECT_FALSE(make_gpu_meter(""));
  const auto mock = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/mock/libnvidia-ml.so.1";
  ASSERT_NE(dlopen(mock.c_str(), RTLD_NOW), nullptr);  // The loader then knows it by its name.
  const GpuReading gpu = make_gpu_meter("00112233445566778899aabbccddeeff")().value();
  EXPECT_EQ(std::tuple(gpu.utilization, gpu.memory_used, gpu.memory_total, gpu.temperature, gpu.power),
            std::tuple(0.87, 0x1p30 * 30, 0x1p30 * 80, 64, 512.5));
  EXPECT_FALSE(make_gpu_meter("ffffffffffffffffffffffffffffffff")());

  setenv("TROUPE_WATCH_GPU", "GPU-reticent", 1);
  const GpuMeter reticent = make_gpu_meter("");
  unsetenv("TROUPE_WATCH_GPU");
  EXPECT_EQ(reticent().value().temperature, 64);
  EXPECT_TRUE(std::isnan(reticent().value().utilization));
}

}  // namespace
}  // namespace troupe::toy
