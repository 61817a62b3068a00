// Going on from a checkpoint in a new folder, with --from.

#include <nlohmann/json.hpp>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;

std::map<fs::path, std::pair<std::string, fs::file_time_type>> all_within(const fs::path& folder) {
  std::map<fs::path, std::pair<std::string, fs::file_time_type>> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    files[entry.path()] = {entry.is_regular_file() ? read_file(entry) : "", entry.last_write_time()};
  }
  return files;
}

template <class Base>
class WithOldRun : public Base {
 protected:
  /// Leaves a run of 20 steps with the checkpoints of steps 5, 10, 15 and 20.
  void train_old() {
    this->job_["train.steps"] = "20";
    this->job_["checkpoint.every"] = "5";
    this->job_["checkpoint.keep"] = "9";
    old_ = this->trained(1);
  }

  Words from(int step) const { return {"--from", old_.path / "checkpoints" / ("step-" + std::to_string(step))}; }

  RunFolder old_;
};

using Branching = WithOldRun<DeviceTest>;
TROUPE_ON_EACH_DEVICE(Branching);

TEST_P(Branching, WithNoKeyChangedEndsWithTheSameBytesAndLeavesTheOldFolderAlone) {
  job_["schedule.kind"] = "'cosine'";
  job_["optimizer.ema"] = "0.9";
  train_old();
  const auto before = all_within(old_.path);
  expect_exit(train(run_, 3, from(10)), exit_finished, {"goes on from step 10 of " + old_.path.string()});
  EXPECT_TRUE(all_within(old_.path) == before);
  EXPECT_EQ(run_.events("step").at(9).workers, 1) << "step 10 is the old run's";
  EXPECT_EQ(run_.events("step").at(10).workers, 3);
  expect_undisturbed();
}

TEST_P(Branching, APolicyKeepsItsBufferAndItsEnvironments) {
  job_ = {{"data.kind", "'environment'"},
          {"data.name", "'CartPole-v1'"},
          {"rl.algorithm", "'dqn'"},
          {"rl.warmup", "30"},
          {"rl.buffer", "61"},
          {"model.hidden", "[16]"},
          {"train.batch", "10"},
          {"train.micro_batch", "5"},
          {"train.exact", "true"},
          {"eval.episodes", "2"},
          {"eval.every", "10"},
          {"cluster.dead_after", "'5min'"}};
  train_old();
  expect_exit(train(new_run(), 1, from(10) + Words{"--set", "rl.buffer=99"}), exit_bad_input, {"rl.buffer is 99"});
  expect_exit(train(run_, 2, from(10)), exit_finished);
  expect_undisturbed();
}

TEST_P(Branching, FrozenWeightsOutliveTheOldFolder) {
  train_old();
  job_["model.from"] = "'" + old_.path.string() + "'";
  job_["lora.rank"] = "2";
  job_["lora.match"] = "['head']";
  train_old();
  expect_exit(train(run_, 2, from(15)), exit_finished);
  fs::remove_all(old_.path);
  expect_exit(troupe({"eval", run_.path / "checkpoints/step-15", "--device", "cpu"}), exit_finished, {"step 15"});
  expect_undisturbed();
}

using BranchingOff = WithOldRun<JobTest>;

// The first new step has the old run's loss and gradient, since only its update differs.
TEST_F(BranchingOff, AnotherRateAndScheduleHoldFromTheNextStep) {
  job_["model.dropout"] = "0";
  job_.erase("train.exact");
  job_.erase("train.micro_batch");
  train_old();
  const Words changes{"--set", "optimizer.lr=0.01", "--set", "schedule.kind=linear"};
  expect_exit(train(run_, 1, from(10) + changes), exit_finished, {"optimizer.lr is 0.01, and was 0.001"});
  const std::vector<Event> was = old_.events("step");
  const std::vector<Event> now = run_.events("step");
  ASSERT_EQ(now.size(), 20);
  EXPECT_EQ(now[9].lr, 0.001);
  EXPECT_NEAR(now[10].lr, 0.01 * 10 / 20, 1e-9);
  EXPECT_NEAR(now[10].loss, was[10].loss, 1e-5);
  EXPECT_GT(std::abs(now[11].loss - was[11].loss), 1e-4);

  expect_exit(troupe({"status", run_.path}), exit_finished, {"step 10 of " + old_.path.string()});
  Process& status = troupe({"status", run_.path, "--json"});
  ASSERT_EQ(status.wait(), exit_finished);
  const json origin = json::parse(status.output()).at("origin");
  EXPECT_EQ(origin.at("step"), 10);
  EXPECT_EQ(origin.at("earlier").at("optimizer.lr"), "0.001");
  EXPECT_THAT(read_file(run_.path / "report.html"), HasSubstr(R"("origin":{"folder":")" + old_.path.string()));
}

TEST_F(BranchingOff, TheSameCommandResumesAfterTheOldFolderHasGone) {
  job_["eval.every"] = "20";
  old_ = new_run();
  ASSERT_EQ(train(old_, 1, {"--set", "train.steps=20"}).wait(), exit_finished);
  Process& first = train(run_, 1, {"--from", old_.path});
  await_training(first, 1);
  first.signal_all(SIGKILL);
  first.wait();
  fs::remove_all(old_.path);

  expect_exit(train(run_, 1, from(5)), exit_bad_input, {"already holds a run, which has gone on from step 20"});
  Process& again = train(run_, 2, {"--from", old_.path});
  await_training(again, 2);
  finish_and_expect_undisturbed(again);
}

TEST_F(BranchingOff, ACrashWhileCopyingLosesNothing) {
  train_old();
  prefix_ = {"env", "SLOW_DISK_SECONDS=600", "LD_PRELOAD=" + (program_folder() / "../lib/libslow_disk.so").string()};
  Process& job = train(run_, 1, from(10));
  job.await("a copy", [&] { return fs::exists(run_.path / ".partial-copy/checkpoints/step-10"); });
  job.signal_all(SIGKILL);
  job.wait();
  prefix_.clear();
  EXPECT_THAT(run_.checkpoints(), testing::IsEmpty());
  expect_exit(train(run_, 1, from(10)), exit_finished, {"resuming at step 10"});

  // What a crash just before the last renaming leaves.
  for (const char* const name : {"checkpoints", "model.safetensors"}) fs::remove_all(run_.path / name);
  expect_exit(train(run_, 1), exit_bad_input, {"has no checkpoint; give --from again"});
  expect_exit(train(run_, 1, from(10)), exit_finished, {"resuming at step 10"});
  EXPECT_FALSE(fs::exists(run_.path / ".partial-copy"));
  expect_undisturbed();
}

// At this rate the held-out loss soon rises again.
TEST_F(BranchingOff, TheBestCheckpointIsTakenAndKept) {
  job_["optimizer.lr"] = "0.3";
  job_["eval.every"] = "1";
  job_["eval.stop_on"] = "'loss'";
  job_["eval.patience"] = "4";
  job_["checkpoint.every"] = "1";
  old_ = trained(1);
  const std::vector<Event> scores = old_.events("eval");
  const int best = static_cast<int>(std::ranges::min(scores, {}, &Event::loss).step);
  ASSERT_EQ(scores.back().step, best + 4);

  expect_exit(train(new_run(), 1, from(best + 4)), exit_bad_input, {"would stop at once", "raise eval.patience"});
  expect_exit(train(new_run(), 1, {"--from", old_.path, "--best", "--set", "optimizer.lr=0"}), exit_finished,
              {"goes on from step " + std::to_string(best) + " of"});
  expect_exit(train(run_, 1, from(best + 3)), exit_finished, {"the model of step " + std::to_string(best)});
  expect_undisturbed();
}

TEST_F(BranchingOff, ACoordinatorGoesOnToo) {
  train_old();
  Process& leader = coordinator(from(5));
  agent(2);
  ASSERT_EQ(leader.wait(), exit_finished);
  expect_undisturbed();
}

TEST_F(BranchingOff, WhatCannotWorkIsRefusedByNameAndBindsNobody) {
  train_old();
  const auto refused = [&](const Words& flags, const Words& words) {
    expect_exit(train(run_, 1, flags), exit_bad_input, words);
    EXPECT_FALSE(fs::exists(run_.path / "run.json"));
  };
  const auto with = [&](const std::string& setting) { return from(10) + Words{"--set", setting}; };
  refused(with("seed=2"), {"seed is 2, and was 1"});
  refused(with("train.batch=8"), {"train.batch is 8, and was 20"});
  refused(with("model.hidden=[8]"), {"model.hidden is [8], and was [32]"});
  refused(with("optimizer.precision=bf16"), {R"(optimizer.precision is "bf16")"});
  refused(with("optimizer.amsgrad=true"), {"optimizer.amsgrad is true", "max_exp_avg_sq"});
  refused(with("optimizer.ema=0.9"), {"optimizer.ema is 0.9, and was absent"});
  refused(with("data.valid=0.5"), {"other data"});
  refused(with("train.steps=10"), {"ends at step 10", "step-5"});
  refused({"--from", old_.path}, {"cannot go on from step 20"});
  refused({"--from", old_.path, "--best"}, {"checkpoint.best", "step-15"});
  refused({"--from", folder_ / "data"}, {"neither a run folder nor a checkpoint"});
  refused(from(7), {"has step-5, step-10, step-15, step-20"});
  write_file(old_.tensor_files(15).back(), "rubbish");
  refused(from(15), {"step-15 is damaged"});

  expect_exit(train(old_, 1, from(10)), exit_bad_input, {"--out must be a folder outside it"});
  expect_exit(train({old_.path / "next"}, 1, from(10)), exit_bad_input, {"--out must be a folder outside it"});
  expect_exit(train(old_, 1, {"--set", "optimizer.lr=1"}), exit_bad_input, {"--from " + old_.path.string()});
  expect_exit(train(trained(1), 1, from(10)), exit_bad_input, {"already holds a run"});

  const Words grouped{"--set", "optimizer.groups.last={match=['head.*'], lr=0.1}"};
  expect_exit(train(run_, 1, from(10) + grouped), exit_finished);
  expect_exit(train(run_, 1, from(10) + Words{"--set", "train.steps=30"}), exit_bad_input, {"another job"});
}

}  // namespace
}  // namespace troupe::test
