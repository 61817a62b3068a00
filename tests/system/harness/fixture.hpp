#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <list>
#include <map>

#include "tests/system/harness/process.hpp"
#include "tests/system/harness/run_folder.hpp"
#include "tests/system/harness/sockets.hpp"

namespace troupe::test {

inline constexpr int exit_finished = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_stopped = 75;

/// Writes the four IDX files of 8 x 8 images in four classes: noise, with the class's quarter a little brighter.
void write_images(const std::filesystem::path& folder, int train, int valid, unsigned seed = 1);

/// A scratch folder with data and a job, and the means to run Troupe's commands on them.
///
/// The job is a tiny `exact` CNN with dropout and BatchNorm, of seven steps an epoch, that goes on until it is stopped.
/// So a test can do what it likes to it without racing its end, and then ask whether that left any trace.
class JobTest : public testing::Test {
 public:
  JobTest();

  /// After a failure, prints what each process said.
  ~JobTest() override;

 protected:
  /// Any command. It lives until the end of the test at most.
  Process& start(const Words& command);

  /// `program_` with these arguments, behind `prefix_`.
  Process& troupe(const Words& arguments);

  Process& train(const RunFolder& run, int workers, const Words& flags = {});
  Process& coordinator(const Words& flags = {});
  Process& agent(int workers, const Words& flags = {});

  /// Writes `job_` out, and returns the file.
  std::string job_file() const;

  RunFolder new_run();

  /// Trains in a new folder to the end, which the job must have.
  RunFolder trained(int workers);

  /// Waits until this many workers have made a few more steps in `run_`, and returns their pids.
  std::vector<pid_t> await_training(Process& job, int workers);

  /// Stops the job in `run_`, lets a new one take it a few steps further to an end, and calls `expect_undisturbed`.
  void finish_and_expect_undisturbed(Process& job);

  /// Expects `run_`, which has finished, to hold the same weights and step events as a calm run on one worker.
  void expect_undisturbed();

  /// Expects the process to end with this code, and its output to have these words.
  static void expect_exit(Process& process, int code, const Words& words = {});

  std::filesystem::path folder_;
  std::map<std::string, std::string> job_;  ///< TOML values by their dotted keys.
  std::string device_ = "cpu";
  std::string address_;  ///< The coordinator's.
  Words prefix_;
  std::string program_ = "troupe";
  RunFolder run_;

 private:
  Socket port_ = Socket::reserve();
  std::list<Process> processes_;
  std::vector<Words> commands_;
  int runs_ = 0;
};

/// Runs on the CPU and on a GPU, which the workers then share and over which they use NCCL.
class DeviceTest : public JobTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override;
};

#define TROUPE_ON_EACH_DEVICE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda"), [](const auto& each) { return each.param; })

}  // namespace troupe::test
