#include <sched.h>

#include <thread>

#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/cgroup.hpp"
#include "troupe/core/device.hpp"

namespace troupe::test {
namespace {

using detail::cgroup_cpu_quota;

TEST(Cores, AffinityLimitsThem) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(allowed_cores(), 1);
  }).join();
}

TEST(Cores, TheLeastQuotaOfNestedCgroupsHolds) {
  const ScratchFolder root;
  EXPECT_EQ(cgroup_cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/job/task\n");
  root.write("proc/self/mountinfo",
             "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:9 - cgroup2 cgroup2 rw\n");
  root.write("cg/pod/job/task/cpu.max", "max 100000\n");
  root.write("cg/other/cpu.max", "1000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), std::nullopt);
  root.write("cg/pod/job/cpu.max", "800000 100000\n");
  root.write("cg/pod/cpu.max", "125000 50000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 2.5);
}

TEST(Cores, AContainerThatSeesOnlyItsOwnCgroupFindsItsQuota) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/\n");
  root.write("proc/self/mountinfo", "2 1 0:2 / /cg rw - cgroup2 cgroup2 rw\n");
  root.write("cg/cpu.max", "400000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 4);
}

TEST(Cores, Version1IsFoundBelowTheCgroupThatIsMounted) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "4:cpuset:/x\n3:cpu,cpuacct:/docker/a\\x2db/inner\n0::/\n");
  root.write("proc/self/mountinfo",
             "2 1 0:2 / /cg/set rw - cgroup cgroup rw,cpuset\n"
             "3 1 0:3 /docker/a\\134x2db /cg/cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n");
  root.write("cg/cpu time/cpu.cfs_quota_us", "-1\n");
  root.write("cg/cpu time/cpu.cfs_period_us", "100000\n");
  root.write("cg/cpu time/inner/cpu.cfs_quota_us", "300000\n");
  root.write("cg/cpu time/inner/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 3);
}

}  // namespace
}  // namespace troupe::test
