// The LibTorch example as whole jobs.

#include <numbers>
#include <regex>

#include "examples/libtorch/net.hpp"
#include "tests/system/harness/fixture.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe::test {
namespace {

class Example : public DeviceTest {
 protected:
  void SetUp() override {
    std::erase_if(job_, [](const auto& entry) { return entry.first.starts_with("model."); });
    job_.erase("data.kind");
    job_.erase("optimizer.kind");
    job_["model.side"] = "8";
    if (GetParam() != device_ && !torch::cuda::is_available()) GTEST_SKIP() << "this LibTorch finds no GPU";
    DeviceTest::SetUp();
  }

  /// The loop that one writes without Troupe, given the order of the samples and the seeds of docs/libtorch.md.
  std::vector<Event> plain_steps(std::int64_t steps) const {
    const auto samples = data::idx(folder_ / "data").train;
    const Timeline timeline(Job::read(Config::load(job_file())), samples->size());
    torch::manual_seed(1);
    Net net(8);
    net.to(torch::Device(device_));
    torch::optim::AdamW optimizer(net.parameters());
    std::vector<Event> events;
    for (Step step{1}; step.number <= steps; ++step) {
      Event& event = events.emplace_back();
      const std::int64_t size = timeline.samples(step);
      optimizer.zero_grad();
      for (std::int64_t first = 0; first < size; first += 4) {
        std::vector<torch::Tensor> images;
        std::vector<std::int64_t> labels;
        for (std::int64_t place = first; place < std::min(first + 4, size); ++place) {
          data::Sample sample = samples->sample(timeline.sample(step, place));
          images.push_back(torch::from_blob(sample.input.bytes().data(), {1, 8, 8}).clone());
          labels.push_back(sample.target.values<std::int32_t>()[0]);
        }
        torch::manual_seed(2654435769 + (step.number * 21) + first);
        const torch::Tensor logits = net.forward(torch::stack(images).to(torch::Device(device_)));
        const torch::Tensor mean =
            torch::nn::functional::cross_entropy(logits, torch::tensor(labels).to(logits.device()));
        const torch::Tensor loss = mean * std::ssize(labels) / size;
        loss.backward();
        event.loss += loss.item<double>();
      }
      event.grad_norm = torch::nn::utils::clip_grad_norm_(net.parameters(), 1.0);
      event.lr = 1e-3 * (1 + std::cos(std::numbers::pi * static_cast<double>(step.number - 1) / steps)) / 2;
      optimizer.param_groups()[0].options().set_lr(event.lr);
      optimizer.step();
    }
    return events;
  }
};

TEST_P(Example, ThreeWorkersFollowPlainLibTorch) {
  constexpr int steps = 20;
  job_["train.steps"] = std::to_string(steps);
  job_["train.exact"] = "false";
  job_["schedule.kind"] = "'cosine'";
  Process& hub = coordinator({"--min-workers", "3"});
  agent(3);
  ASSERT_EQ(hub.wait(), exit_finished);

  const std::vector<Event> logged = run_.events("step");
  const std::vector<Event> plain = plain_steps(steps);
  ASSERT_EQ(logged.size(), plain.size());
  double largest = 0;
  for (std::size_t i = 0; i < plain.size(); ++i) {
    SCOPED_TRACE(i + 1);
    EXPECT_EQ(logged[i].workers, 3);
    EXPECT_NEAR(logged[i].loss, plain[i].loss, 1e-4);
    EXPECT_NEAR(logged[i].grad_norm / plain[i].grad_norm, 1, 1e-3);
    EXPECT_NEAR(logged[i].lr, plain[i].lr, 1e-9);
    largest = std::max(largest, std::abs(logged[i].loss - plain[i].loss));
  }
  EXPECT_LT(plain.back().loss, plain.front().loss / 2);
  std::cout << "The losses differ by at most " << largest << "\n";
}

TEST_P(Example, AKilledWorkerLeavesNoTrace) {
  Process& job = train(run_, 3);
  const pid_t victim = await_training(job, 3)[1];
  kill(victim, SIGKILL);
  job.await("the worker's end", [&] { return !is_running(victim); });
  await_training(job, 3);
  finish_and_expect_undisturbed(job);
}

TEST_P(Example, TheSavedModelScoresWhatWasLogged) {
  job_["train.steps"] = "14";
  const RunFolder run = trained(2);
  Process& eval = troupe({"eval", run.path, "--device", device_, "--workers", "2", "--json"});
  ASSERT_EQ(eval.wait(), exit_finished);
  const std::string output = eval.output();
  const auto score = [&](const std::string& name) {
    std::smatch match;
    return std::regex_search(output, match, std::regex('"' + name + "\":([^,}]+)")) ? std::stod(match[1]) : -1;
  };
  const Event logged = run.events("eval").back();
  EXPECT_EQ(logged.samples, 37);
  EXPECT_NEAR(score("loss"), logged.loss, 1e-6);
  EXPECT_NEAR(score("accuracy"), logged.accuracy, 1e-6);
}

TEST_P(Example, AFaultOfTheModelEndsTheJobWithLibTorchsWords) {
  job_["model.side"] = "16";
  Process& job = train(run_, 1);
  expect_exit(job, exit_failed, {"shapes cannot be multiplied"});
  EXPECT_THAT(job.output(), testing::Not(testing::HasSubstr("frame #")));
}

TROUPE_ON_EACH_DEVICE(Example);

}  // namespace
}  // namespace troupe::test
