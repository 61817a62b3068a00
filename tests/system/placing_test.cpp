// Where the CPU workers of one machine run, and how they reach each other.

#include <sched.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

using Placing = JobTest;

cpu_set_t cpus_of(pid_t pid) {
  cpu_set_t cpus{};
  EXPECT_EQ(sched_getaffinity(pid, sizeof cpus, &cpus), 0);
  return cpus;
}

int count_common_cpus(pid_t first, pid_t second) {
  cpu_set_t common = cpus_of(first);
  const cpu_set_t other = cpus_of(second);
  CPU_AND(&common, &common, &other);
  return CPU_COUNT(&common);
}

bool shares_memory(pid_t pid) {
  return read_file("/proc/" + std::to_string(pid) + "/maps").find("memfd:troupe") != std::string::npos;
}

TEST_F(Placing, WorkersHaveTheirOwnCpusAndShareMemory) {
  Process& devices = troupe({"devices"});
  ASSERT_EQ(devices.wait(), exit_finished);
  const bool has_room = devices.output().find("(1 core") == std::string::npos;  // It heeds a quota too.
  Process& job = train(run_, 2);
  const std::vector<pid_t> pids = await_training(job, 2);
  EXPECT_EQ(count_common_cpus(pids[0], pids[1]) == 0, has_room);
  EXPECT_TRUE(shares_memory(pids[0]) && shares_memory(pids[1]));
  finish_and_expect_undisturbed(job);
}

TEST_F(Placing, BothCanBeSwitchedOffAndTheResultStays) {
  prefix_ = {"env", "TROUPE_PIN=off", "TROUPE_SHARED_MEMORY=off"};
  Process& job = train(run_, 2);
  const std::vector<pid_t> pids = await_training(job, 2);
  EXPECT_EQ(count_common_cpus(pids[0], pids[1]), count_common_cpus(job.pid(), job.pid()));
  EXPECT_FALSE(shares_memory(pids[0]) || shares_memory(pids[1]));
  finish_and_expect_undisturbed(job);
}

TEST_F(Placing, ASwitchIsOnOrOff) {
  for (const std::string name : {"TROUPE_PIN", "TROUPE_SHARED_MEMORY"}) {
    prefix_ = {"env", name + "=no"};
    expect_exit(train(new_run(), 2), exit_bad_input, {name + R"( is "no", expected "on" or "off")"});
  }
}

}  // namespace
}  // namespace troupe::test
