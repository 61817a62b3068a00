// Starting jobs and clusters, rightly and wrongly.

#include <sched.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

class BadInput : public JobTest {
 protected:
  /// One line that names the cause, exit code 2, and nothing left behind.
  void expect_refused(Process& process, const Words& words) const {
    expect_exit(process, exit_bad_input, words);
    EXPECT_EQ(std::ranges::count(process.output(), '\n'), 1) << process.output();
    EXPECT_THAT(process.offspring(), testing::IsEmpty());
    EXPECT_FALSE(std::filesystem::exists(run_.path / "job.toml"));
  }
};

TEST_F(BadInput, InTheJobFileIsNamed) {
  const std::string file = folder_ / "other.toml";
  expect_refused(troupe({"train", file, "--out", run_.path}), {"other.toml"});
  write_file(file, "seed = 1\n[model\n");
  expect_refused(troupe({"train", file, "--out", run_.path}), {"other.toml:2"});

  job_["train.epocs"] = "2";
  expect_refused(train(run_, 2), {"job.toml:", "epocs", "epochs"});
}

TEST_F(BadInput, InAValueIsNamed) {
  for (const std::string setting :
       {"train.batch=0", "train.batch=many", "train.micro_batch=-1", "train.precision=f8", "model.kind=cnm",
        "model.dropout=1.5", "model.channels=[0]", "optimizer.lr=-1", "optimizer.lr=nan", "optimizer.kind=adamx",
        "schedule.kind=sine", "eval.metrics=['acuracy']", "cluster.dead_after=soon", "checkpoint.keep=0"}) {
    SCOPED_TRACE(setting);
    expect_refused(train(run_, 2, {"--set", setting}), {setting.substr(0, setting.find('='))});
  }
}

TEST_F(BadInput, InTheDataIsNamed) {
  const auto images = folder_ / "data/train-images-idx3-ubyte";
  std::filesystem::resize_file(images, 1000);
  expect_refused(train(run_, 2), {images.filename()});
  std::filesystem::remove(images);
  expect_refused(train(run_, 2), {images.filename()});
  expect_refused(train(run_, 2, {"--set", "data.path=nowhere"}), {"nowhere"});
}

TEST_F(BadInput, InTheArgumentsIsNamed) {
  expect_refused(train(run_, 0), {"--workers"});
  expect_refused(train(run_, 1, {"--threads", "0"}), {"--threads"});
  expect_refused(train(run_, 1, {"--fast"}), {"--fast"});
  expect_refused(train(run_, 1, {"--set", "train.batch"}), {"train.batch"});
  expect_refused(train(run_, 1, {"--metrics", "9090x"}), {"9090x"});
  expect_refused(train({folder_ / "token"}, 1), {"token"});
  expect_refused(troupe({"train", job_file()}), {"--out"});
  expect_refused(troupe({"status", folder_ / "nowhere"}), {"nowhere"});
  expect_refused(troupe({"init", "cnm"}), {"cnm"});
  std::filesystem::remove(folder_ / "token");
  expect_refused(coordinator(), {"token"});
  expect_refused(agent(1), {"token"});
}

TEST_F(BadInput, ABusyPortIsNamed) {
  const Socket busy = Socket::listen();
  address_ = "127.0.0.1:" + std::to_string(busy.port());
  expect_refused(train(run_, 2, {"--metrics", address_}), {address_});
  expect_refused(coordinator(), {address_});
}

TEST_F(BadInput, AMissingGpuIsNotReplacedByTheCpu) {
  prefix_ = {"env", "CUDA_VISIBLE_DEVICES="};
  for (const char* device : {"cuda", "cuda:0", "tpu"}) {
    device_ = device;
    expect_refused(train(run_, 1), {});
  }
}

using Launching = JobTest;

TEST_F(Launching, WhatInitWritesTrains) {
  const auto folder = folder_ / "cnn";
  std::filesystem::create_directory(folder);
  prefix_ = {"env", "--chdir", folder};
  ASSERT_EQ(troupe({"init", "cnn"}).wait(), exit_finished);
  expect_exit(troupe({"train", "job.toml", "--out", "run", "--set", "data.path=../data", "--set", "train.steps=2"}),
              exit_finished);
  EXPECT_EQ(RunFolder{folder / "run"}.last_step().step, 2);
}

TEST_F(Launching, TheSavedJobFileGivesTheSameRunAgain) {
  job_["train.steps"] = "10";
  const RunFolder first = trained(2);
  expect_exit(troupe({"train", first.path / "job.toml", "--out", run_.path, "--device", "cpu"}), exit_finished);
  expect_undisturbed();
}

TEST_F(Launching, ThreadsFollowTheAllowedCores) {
  job_["train.exact"] = "false";
  prefix_ = {"taskset", "--cpu-list", std::to_string(sched_getcpu())};
  train(run_, 1).await_output("1 thread");
}

TEST_F(Launching, AgentsMayStartBeforeTheCoordinatorAndFindItByName) {
  job_["train.steps"] = "10";
  address_.replace(0, address_.find(':'), "localhost");
  const std::vector<Process*> agents{&agent(1), &agent(2)};
  expect_exit(coordinator({"--min-workers", "3"}), exit_finished);
  for (Process* machine : agents) expect_exit(*machine, exit_finished);
  EXPECT_EQ(run_.last_step().workers, 3);
  expect_undisturbed();
}

TEST_F(Launching, AClusterFormsOverIpv6) {
  if (!has_ipv6_loopback()) GTEST_SKIP() << "this machine has no IPv6 loopback address";
  address_ = "[::1]:0";
  Process& job = coordinator();
  job.await("its address", [&] { return !(address_ = run_.status().coordinator).empty(); });
  EXPECT_THAT(address_, HasSubstr("[::1]:"));
  agent(2);
  for (const pid_t worker : await_training(job, 2)) {
    EXPECT_THAT(listeners_of(worker), testing::Each(testing::Field(&Listener::address, "::1")));
  }
  finish_and_expect_undisturbed(job);
}

}  // namespace
}  // namespace troupe::test
