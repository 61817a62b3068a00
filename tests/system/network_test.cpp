// A job over three hosts, while links between them fail.

#include "tests/system/hosts.hpp"

namespace troupe::test {
namespace {

class Network : public HostsTest {
 protected:
  /// The coordinator on the first host, and a worker on each.
  Process& start_cluster() {
    prefix_ = inside(0);
    Process& job = coordinator();
    for (int host = 0; host < hosts; ++host) {
      prefix_ = inside(host);
      agent(1);
    }
    prefix_ = {};
    await_training(job, hosts);
    return job;
  }

  /// Silently drops all packets between a host and these others. Each end drops what comes in, so none is told.
  void cut(int host, const std::vector<int>& others) {
    for (const int other : others) {
      for (const auto& [here, there] : {std::pair{host, other}, {other, host}}) {
        shell(here, fmt::format("nft 'add table ip faults; add chain ip faults in {{ type filter hook input priority "
                                "0; }}; add rule ip faults in ip saddr {} drop'",
                                ip(there)));
      }
    }
  }

  void heal() {
    for (int host = 0; host < hosts; ++host) shell(host, "nft flush ruleset");
  }
};

TEST_F(Network, AJobComesThroughAPartitionAndItsHealing) {
  job_["cluster.dead_after"] = "'2s'";
  Process& job = start_cluster();
  cut(2, {0, 1});
  await_training(job, 2);
  heal();
  await_training(job, 3);
  cut(0, {1, 2});  // Now the coordinator is with the smaller part.
  await_training(job, 1);
  heal();
  await_training(job, 3);
  finish_and_expect_undisturbed(job);
}

TEST_F(Network, ABrokenLinkBetweenTwoWorkersCostsOneOfThem) {
  job_["cluster.dead_after"] = "'2s'";
  job_["cluster.stuck_after"] = "'2s'";
  Process& job = start_cluster();
  cut(1, {2});
  await_training(job, 2);
  heal();
  await_training(job, 3);
  finish_and_expect_undisturbed(job);
}

TEST_F(Network, TheDoctorNamesAWorkerThatItsMachineCannotReach) {
  prefix_ = inside(0);
  Process& job = coordinator();
  prefix_ = inside(1);
  agent(1);
  await_training(job, 1);
  cut(2, {1});
  prefix_ = inside(2);
  expect_exit(troupe({"doctor", "--device", "cpu", "--join", address_, "--token-file", folder_ / "token"}), exit_failed,
              {"on node1) cannot be reached at " + ip(1), "found 1 problem"});
}

}  // namespace
}  // namespace troupe::test
