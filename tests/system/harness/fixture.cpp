#include "tests/system/harness/fixture.hpp"

#include <fmt/ranges.h>

#include <random>

namespace troupe::test {
namespace {

constexpr int side = 8;

std::string idx_header(const std::vector<int>& shape) {
  std::string header{0, 0, 8, static_cast<char>(shape.size())};
  for (const int size : shape) {
    for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
  }
  return header;
}

void write_split(const std::string& stem, int count, std::mt19937& random) {
  std::string images = idx_header({count, side, side});
  std::string labels = idx_header({count});
  for (int sample = 0; sample < count; ++sample) {
    labels += static_cast<char>(sample % 4);
    for (int pixel = 0; pixel < side * side; ++pixel) {
      const int quarter = 2 * (pixel / side >= side / 2) + (pixel % side >= side / 2);
      images += static_cast<char>(random() % 160 + (quarter == sample % 4 ? 96 : 0));
    }
  }
  write_file(stem + "-images-idx3-ubyte", images);
  write_file(stem + "-labels-idx1-ubyte", labels);
}

std::filesystem::path make_scratch_folder() {
  std::string name = std::filesystem::temp_directory_path() / "troupe-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  return name;
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

void write_images(const std::filesystem::path& folder, int train, int valid, unsigned seed) {
  std::filesystem::remove_all(folder);  // A running job may have the old files open.
  std::filesystem::create_directories(folder);
  std::mt19937 random(seed);
  write_split(folder / "train", train, random);
  write_split(folder / "t10k", valid, random);
}

JobTest::JobTest() : folder_(make_scratch_folder()), run_{folder_ / "run"} {
  address_ = fmt::format("127.0.0.1:{}", port_.port());
  write_images(folder_ / "data", 130, 37);
  write_file(folder_ / "token", "a token that only this test knows\n");
  std::filesystem::permissions(folder_ / "token", std::filesystem::perms{0600});
  job_ = {
      {"seed", "1"},
      {"model.kind", "'cnn'"},
      {"model.channels", "[8]"},
      {"model.hidden", "[32]"},
      {"model.dropout", "0.25"},
      {"data.kind", "'idx'"},
      {"data.path", "'data'"},
      {"train.steps", "1000000000"},
      {"train.batch", "20"},
      {"train.micro_batch", "4"},
      {"train.exact", "true"},
      {"train.clip", "1.0"},
      {"optimizer.kind", "'adamw'"},
      {"optimizer.lr", "1e-3"},
      {"eval.every", "'epoch'"},  // Whatever length a test gives the run.
      {"eval.metrics", "['accuracy']"},
      // Longer than a test waits: no load drops a member, and no recovery can be owed to a time-out.
      {"cluster.dead_after", "'5min'"},
  };
}

JobTest::~JobTest() {
  auto command = commands_.begin();
  for (const Process& process : processes_) {
    const std::string output = process.output();
    const std::string_view tail = std::string_view(output).substr(std::max<std::size_t>(output.size(), 3000) - 3000);
    if (HasFailure()) fmt::print("--- pid {}: {}\n{}", process.pid(), fmt::join(*command++, " "), tail);
  }
  processes_.clear();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Process& JobTest::start(const Words& command) {
  commands_.push_back(command);
  return processes_.emplace_back(command, folder_ / fmt::format("process-{}.txt", commands_.size()));
}

Process& JobTest::troupe(const Words& arguments) {
  return start(prefix_ + Words{program_folder() / program_} + arguments);
}

Process& JobTest::train(const RunFolder& run, int workers, const Words& flags) {
  const Words devices{"--device", device_, "--workers", std::to_string(workers)};
  return troupe(Words{"train", job_file(), "--out", run.path} + devices + flags);
}

Process& JobTest::coordinator(const Words& flags) {
  const Words link{"--listen", address_, "--token-file", folder_ / "token"};
  return troupe(Words{"coordinator", job_file(), "--out", run_.path} + link + flags);
}

Process& JobTest::agent(int workers, const Words& flags) {
  const Words devices{"--device", device_, "--workers", std::to_string(workers)};
  return troupe(Words{"agent", "--join", address_, "--token-file", folder_ / "token"} + devices + flags);
}

std::string JobTest::job_file() const {
  std::string text;
  for (const auto& [key, value] : job_) text += fmt::format("{} = {}\n", key, value);
  const auto file = folder_ / "job.toml";
  if (read_file(file) != text) write_file(file, text);
  return file;
}

RunFolder JobTest::new_run() { return {folder_ / fmt::format("run-{}", ++runs_)}; }

RunFolder JobTest::trained(int workers) {
  RunFolder run = new_run();
  if (train(run, workers).wait() != exit_finished) throw std::runtime_error("a job that should finish has not");
  return run;
}

std::vector<pid_t> JobTest::await_training(Process& job, int workers) {
  std::vector<pid_t> pids;
  const double began = now();
  std::int64_t first = 0;
  job.await(fmt::format("steps of {} workers", workers), [&] {
    const Event step = run_.last_step();
    pids = run_.status().pids;
    if (step.time < began || step.workers != workers || std::ssize(pids) != workers) first = step.step;
    return step.step >= first + 3 && step.time >= began && std::ranges::all_of(pids, is_running);
  });
  return pids;
}

void JobTest::finish_and_expect_undisturbed(Process& job) {
  job.signal(SIGTERM);
  ASSERT_EQ(job.wait(), exit_stopped);
  job_["train.steps"] = std::to_string(run_.last_step().step + 3);
  ASSERT_EQ(train(run_, 1).wait(), exit_finished);
  expect_undisturbed();
}

void JobTest::expect_undisturbed() {
  job_.erase("checkpoint.every");
  const RunFolder calm = trained(1);
  for (const char* kind : {"step", "eval"}) {
    const std::vector<Event> expected = calm.events(kind);
    const std::vector<Event> logged = run_.events(kind);
    const auto facts = [](const Event& e) {
      return std::tie(e.step, e.samples, e.loss, e.grad_norm, e.accuracy, e.mean_return);
    };
    ASSERT_FALSE(expected.empty());
    for (std::size_t i = 0; i < std::min(logged.size(), expected.size()); ++i) {
      ASSERT_EQ(facts(logged[i]), facts(expected[i])) << "in the " << kind << " events";
    }
    ASSERT_EQ(logged.size(), expected.size()) << "in the " << kind << " events";
  }
  const std::string weights = read_file(run_.path / "model.safetensors");
  EXPECT_FALSE(weights.empty());
  EXPECT_TRUE(weights == read_file(calm.path / "model.safetensors")) << "the weights differ";
}

void JobTest::expect_exit(Process& process, int code, const Words& words) {
  EXPECT_EQ(process.wait(), code);
  for (const std::string& word : words) EXPECT_THAT(process.output(), testing::HasSubstr(word));
}

void DeviceTest::SetUp() {
  if (GetParam() == device_) return;
  device_ = "cuda:0";
  Process& devices = troupe({"devices"});
  ASSERT_EQ(devices.wait(), exit_finished);
  if (devices.output().find(device_) == std::string::npos) GTEST_SKIP() << "there is no GPU";
}

}  // namespace troupe::test
