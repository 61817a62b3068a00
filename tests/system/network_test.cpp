// A job over three hosts, which are network namespaces on a bridge in a fourth, while links between them fail.

#include <fmt/format.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {
namespace {

class Network : public JobTest {
 protected:
  static constexpr int hosts = 3;
  static constexpr int bridge = hosts;

  void SetUp() override {
    if (start({"unshare", "--net", "nft", "add", "table", "inet", "probe"}).wait() != 0 ||
        start({"ip", "-Version"}).wait() != 0) {
      GTEST_SKIP() << "network namespaces need root, iproute2 and nftables";
    }
    // Each namespace is held by a process, so that none outlives the test however that ends.
    for (int host = 0; host <= bridge; ++host) {
      holders_.push_back(&start({"unshare", "--net", "sh", "-c", "echo ready && exec sleep 3600"}));
      holders_.back()->await_output("ready");
    }
    shell(bridge, "ip link add switch up type bridge");
    for (int host = 0; host < hosts; ++host) {
      shell(bridge, fmt::format("ip link add port{} master switch up type veth peer name eth0 netns {}", host,
                                holders_[host]->pid()));
      shell(host, fmt::format("ip link set lo up; ip link set eth0 up; ip address add {}/24 dev eth0", ip(host)));
    }
    address_ = ip(0) + ":7000";
  }

  static std::string ip(int host) { return fmt::format("192.0.2.{}", host + 1); }

  Words inside(int host) const { return {"nsenter", fmt::format("--net=/proc/{}/ns/net", holders_[host]->pid())}; }

  void shell(int host, const std::string& script) {
    if (start(inside(host) + Words{"sh", "-ec", script}).wait() != 0) throw std::runtime_error("failed: " + script);
  }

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

  std::vector<Process*> holders_;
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

}  // namespace
}  // namespace troupe::test
