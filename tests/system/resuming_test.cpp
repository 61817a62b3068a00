// Stopping a job, and starting it again.

#include <fcntl.h>
#include <unistd.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using testing::ElementsAre;

using Resuming = DeviceTest;
TROUPE_ON_EACH_DEVICE(Resuming);

TEST_P(Resuming, InMidEpochAndAtOtherSizesGivesTheSameBytes) {
  for (const auto& [steps, workers] : {std::pair{"17", 4}, {"30", 3}, {"40", 1}}) {
    job_["train.steps"] = steps;
    job_["eval.every"] = "1";  // Each leg ends in an evaluation, which the calm run must have too.
    ASSERT_EQ(train(run_, workers).wait(), exit_finished);
  }
  EXPECT_EQ(run_.events("step").at(16).workers, 4);
  expect_undisturbed();
}

TEST_P(Resuming, TheStatesPrecisionMayBeSpeltOutButNotChanged) {
  job_["train.steps"] = "2";
  const RunFolder run = trained(1);
  job_["train.steps"] = "4";
  job_["optimizer.precision"] = "'bf16'";
  expect_exit(train(run, 1), exit_bad_input, {R"(optimizer.precision is "bf16", and was "f32")"});
  job_["optimizer.precision"] = "'f32'";
  expect_exit(train(run, 1), exit_finished);
  EXPECT_EQ(run.last_step().step, 4);
}

TEST_P(Resuming, AfterCtrlCLosesNoStep) {
  Process& job = train(run_, 3);
  await_training(job, 3);
  job.signal_group(SIGINT);
  ASSERT_EQ(job.wait(), exit_stopped);
  EXPECT_THAT(run_.checkpoints(), ElementsAre(run_.last_step().step));

  Process& again = train(run_, 2);
  await_training(again, 2);
  finish_and_expect_undisturbed(again);
}

using Stopping = JobTest;

TEST_F(Stopping, EachWaySavesAndExits75AndLeavesNoProcess) {
  const std::vector<std::function<void(Process&)>> ways{
      [](Process& job) { job.signal(SIGTERM); },
      [](Process& job) { job.signal(SIGINT); },
      [](Process& job) { job.signal_group(SIGTERM); },
      [](Process& job) { job.signal_all(SIGTERM); },   // As Slurm and systemd do.
      [](Process& job) { job.signal_group(SIGHUP); },  // As a shell does whose terminal has gone.
      [&](Process&) { expect_exit(troupe({"stop", run_.path}), exit_finished); },
  };
  for (const auto& stop : ways) {
    Process& job = train(run_, 2);
    await_training(job, 2);
    stop(job);
    ASSERT_EQ(job.wait(), exit_stopped);
    EXPECT_THAT(job.offspring(), testing::IsEmpty());
    EXPECT_THAT(run_.checkpoints(), testing::Contains(run_.last_step().step));
    EXPECT_FALSE(std::filesystem::exists(run_.path / "model.safetensors"));
  }
}

TEST_F(Stopping, FollowsTheLossOfTheTerminalThatItWritesTo) {
  const int far_end = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  ASSERT_TRUE(far_end >= 0 && unlockpt(far_end) == 0);
  // The first terminal that the leader of a session opens becomes its own.
  prefix_ = {"sh", "-c", R"(exec env TERM=xterm "$@" <"$0" >"$0" 2>&1)", ptsname(far_end)};
  Process& job = train(run_, 1);
  await_training(job, 1);
  close(far_end);
  ASSERT_EQ(job.wait(), exit_stopped);
  EXPECT_THAT(run_.checkpoints(), ElementsAre(run_.last_step().step));
}

TEST_F(Stopping, DoesNotFollowAHangUpUnderNohup) {
  prefix_ = {"nohup"};
  Process& job = train(run_, 1);
  const std::vector<pid_t> workers = await_training(job, 1);
  job.signal_group(SIGHUP);
  EXPECT_EQ(await_training(job, 1), workers);
  job.signal(SIGTERM);
  expect_exit(job, exit_stopped, {"stopped by SIGTERM"});
}

TEST_F(Stopping, OfAnAgentOrACoordinatorByAHangUpLosesNoStep) {
  Process& job = coordinator();
  Process& machine = agent(1);
  await_training(job, 1);
  machine.signal_group(SIGHUP);
  EXPECT_EQ(machine.wait(), exit_finished);
  job.signal_group(SIGHUP);
  expect_exit(job, exit_stopped, {"stopped by SIGHUP"});
  EXPECT_THAT(run_.checkpoints(), ElementsAre(run_.last_step().step));
}

TEST_F(Stopping, DuringStartUpNeverExits0AndLeavesNoProcess) {
  Process& job = train(run_, 2);
  job.await("a first worker", [&] { return !job.offspring().empty(); });
  job.signal_group(SIGINT);
  EXPECT_EQ(job.wait(), exit_stopped);
  await("the workers' end", [&] { return job.offspring().empty(); });
}

TEST_F(Stopping, NeedNotWaitForAJobToLoad) {
  const Socket silent_hub = Socket::listen();
  job_["model.from"] = "'some/model'";
  prefix_ = {"env",
             "HF_ENDPOINT=http://127.0.0.1:" + std::to_string(silent_hub.port()),
             "no_proxy=*",
             "HF_HOME=" + (folder_ / "hub").string(),
             "HF_HUB_OFFLINE=0",
             "HF_HUB_DOWNLOAD_TIMEOUT=3600"};
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) {
    Process& job = train(run_, 1);
    job.await("a first worker", [&] { return !job.offspring().empty(); });
    job.signal(signal);
    expect_exit(job, exit_stopped, {"while loading"});
    await("the workers' end", [&] { return job.offspring().empty(); });
  }
  EXPECT_FALSE(std::filesystem::exists(run_.path));
}

using Rerunning = JobTest;

TEST_F(Rerunning, AFinishedRunChangesNothing) {
  job_["train.steps"] = "10";
  run_ = trained(2);
  const auto contents = [&] {
    std::map<std::string, std::size_t> hashes;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(run_.path)) {
      if (entry.is_regular_file()) hashes[entry.path()] = std::hash<std::string>{}(read_file(entry));
    }
    return hashes;
  };
  const auto before = contents();
  EXPECT_EQ(train(run_, 2).wait(), exit_finished);
  EXPECT_EQ(contents(), before);
}

TEST_F(Rerunning, LateInAnEpochLeavesEachEpochWithEverySampleOnce) {
  // With fixed weights, and no dropout or BatchNorm, an epoch's summed loss depends only on the samples in it.
  job_["model.kind"] = "'mlp'";
  job_.erase("model.channels");
  job_.erase("model.dropout");
  job_["optimizer.lr"] = "1e-30";
  for (const char* steps : {"6", "21"}) {
    job_["train.steps"] = steps;
    ASSERT_EQ(train(run_, 2).wait(), exit_finished);
  }
  const std::vector<Event> steps = run_.events("step");
  std::vector<double> sums(3);
  for (const Event& step : steps) sums.at(step.epoch) += step.loss * static_cast<double>(step.samples);
  EXPECT_THAT(sums, testing::Each(testing::DoubleNear(sums[0], 1e-4)));
  EXPECT_NE(steps.at(0).loss, steps.at(7).loss) << "each epoch has an order of its own";
}

TEST_F(Rerunning, WithMoreEpochsExtendsTheRun) {
  job_.erase("train.steps");
  for (const char* epochs : {"1", "3"}) {
    job_["train.epochs"] = epochs;
    ASSERT_EQ(train(run_, 2).wait(), exit_finished);
  }
  EXPECT_EQ(run_.last_step().step, 21);
  expect_undisturbed();
}

TEST_F(Rerunning, WithAnotherModelOrOtherDataIsRefusedByNameAndLosesNothing) {
  job_["train.steps"] = "7";
  run_ = trained(1);
  job_["train.steps"] = "14";
  expect_exit(train(run_, 1, {"--set", "model.hidden=[16]"}), exit_bad_input, {"model.hidden"});
  write_images(folder_ / "data", 130, 37, /*seed=*/2);
  expect_exit(train(run_, 1), exit_bad_input, {"data"});

  write_images(folder_ / "data", 130, 37);
  ASSERT_EQ(train(run_, 1).wait(), exit_finished);
  expect_undisturbed();
}

TEST_F(Rerunning, WhileTheJobLivesIsRefusedAndHarmsNothing) {
  Process& job = train(run_, 2);
  const std::vector<pid_t> workers = await_training(job, 2);
  expect_exit(train(run_, 1), exit_bad_input, {run_.path});
  EXPECT_EQ(await_training(job, 2), workers);
  finish_and_expect_undisturbed(job);
}

}  // namespace
}  // namespace troupe::test
