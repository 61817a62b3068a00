#include <sched.h>

#include <thread>

#include "tests/core/fixtures.hpp"
#include "troupe/core/detail/cgroup.hpp"
#include "troupe/core/detail/topology.hpp"
#include "troupe/core/device.hpp"

namespace troupe::test {
namespace {

using namespace detail;
using Shares = std::vector<std::vector<int>>;

/// Numbered as Linux does on x86: the first thread of every core, then the second.
std::vector<Cpu> machine(int nodes, int cores_a_node, int threads_a_core) {
  const int cores = nodes * cores_a_node;
  std::vector<Cpu> cpus(std::size_t{1} * cores * threads_a_core);
  for (int number = 0; Cpu& cpu : cpus) {
    cpu = {number, number % cores, number % cores / cores_a_node};
    ++number;
  }
  return cpus;
}

TEST(Cores, AffinityLimitsThem) {
  std::jthread([] {
    const std::vector<int> before = allowed_cpus();
    pin_to({});
    EXPECT_EQ(allowed_cpus(), before);
    const std::vector one{before.back()};
    pin_to(one);
    EXPECT_EQ(sched_getcpu(), one[0]);
    std::jthread([&] { EXPECT_EQ(allowed_cpus(), one); }).join();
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

TEST(Memory, TheLeastLimitOfNestedCgroupsHoldsInBothVersions) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "5:memory:/job/step\n0::/job/step\n");
  root.write("proc/self/mountinfo",
             "2 1 0:2 / /v2 rw - cgroup2 cgroup2 rw\n3 1 0:3 / /v1 rw - cgroup cgroup rw,memory\n");
  root.write("v2/job/step/memory.max", "max\n");
  root.write("v1/job/step/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::nullopt);
  root.write("v2/job/memory.max", "8589934592\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::size_t{8} << 30);
  root.write("v1/job/memory.limit_in_bytes", "1073741824\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::size_t{1} << 30);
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

TEST(Pinning, TheTopologyIsReadWhereSysHasIt) {
  const ScratchFolder root;
  root.write("sys/devices/system/cpu/cpu40/topology/thread_siblings_list", "8,40\n");
  root.write("sys/devices/system/cpu/cpu40/node12/cpulist", "");
  root.write("sys/devices/system/cpu/cpu3/topology/thread_siblings_list", "2-3\n");
  EXPECT_EQ(locate_cpus(std::vector{3, 5, 40}, root.path()), (std::vector<Cpu>{{3, 2, 0}, {5, 5, 0}, {40, 8, 12}}));
}

TEST(Pinning, SiblingsStayTogetherUnlessEveryThreadIsNeeded) {
  EXPECT_EQ(share_cpus(machine(1, 4, 2), 2, 4), (Shares{{0, 4, 1, 5}, {2, 6, 3, 7}}));
  EXPECT_EQ(share_cpus(machine(1, 4, 2), 3, 2), (Shares{{0, 4, 1, 5}, {2, 6}, {3, 7}}));
  EXPECT_EQ(share_cpus(machine(1, 2, 2), 4, 1), (Shares{{0}, {2}, {1}, {3}}));
}

TEST(Pinning, AWorkerSpansNodesOnlyIfItHasThemWholeOrNeedsTo) {
  EXPECT_EQ(share_cpus(machine(2, 4, 1), 3, 2), (Shares{{0, 1}, {2, 3}, {4, 5, 6, 7}}));
  EXPECT_EQ(share_cpus(machine(4, 2, 1), 3, 1), (Shares{{0, 1, 2, 3}, {4, 5}, {6, 7}}));
  EXPECT_EQ(share_cpus(machine(2, 3, 1), 3, 2), (Shares{{0, 1}, {2, 3}, {4, 5}}));
}

TEST(Pinning, NodesThatAMaskLeavesUnequalGetWorkersByTheirSize) {
  const std::vector<Cpu> interleaved = {{1, 1, 1}, {2, 2, 0}, {3, 3, 1}, {5, 5, 1}, {7, 7, 1}, {8, 8, 0}};
  EXPECT_EQ(share_cpus(interleaved, 3, 2), (Shares{{2, 8}, {1, 3}, {5, 7}}));
}

TEST(Pinning, AllCpusAreSharedOutOnceOrNoneIsPinned) {
  for (const auto& cpus : {machine(1, 7, 1), machine(2, 6, 2), machine(4, 3, 2)}) {
    for (int workers = 1; workers <= 25; ++workers) {
      for (int threads = 1; threads <= 13; ++threads) {
        const Shares shares = share_cpus(cpus, workers, threads);
        ASSERT_EQ(shares.size(), workers > 1 && std::int64_t{workers} * threads <= std::ssize(cpus) ? workers : 0);
        std::vector<int> owners(cpus.size());
        for (const std::vector<int>& share : shares) {
          EXPECT_GE(share.size(), threads);
          for (const int number : share) ++owners[number];
        }
        EXPECT_THAT(owners, testing::Each(shares.empty() ? 0 : 1));
      }
    }
  }
}

}  // namespace
}  // namespace troupe::test
