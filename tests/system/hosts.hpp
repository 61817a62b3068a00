#pragma once

#include <fmt/format.h>

#include "tests/system/harness/fixture.hpp"

namespace troupe::test {

/// Three hosts, each with a network, mounts and a name of its own, on a bridge in a fourth.
class HostsTest : public JobTest {
 protected:
  static constexpr int hosts = 3;

  void SetUp() override {
    const Words apart{"unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc"};
    if (start(apart + Words{"nft", "add", "table", "inet", "probe"}).wait() != 0 || !has("ip")) {
      GTEST_SKIP() << "network namespaces need root, iproute2 and nftables";
    }
    constexpr int bridge = hosts;
    // Each namespace is held by a process, so that none outlives the test however that ends.
    for (int host = 0; host <= bridge; ++host) {
      const std::string hold = fmt::format("hostname {} && echo ready && exec sleep 3600", name(host));
      holders_.push_back(&start({"unshare", "--net", "--mount", "--uts", "sh", "-c", hold}));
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
  static std::string name(int host) { return fmt::format("node{}", host); }

  /// What to put before a command to run it on this host.
  Words inside(int host) const {
    return {"nsenter", "--target", std::to_string(holders_[host]->pid()), "--net", "--mount", "--uts"};
  }

  /// Returns its output.
  std::string shell(int host, const std::string& script) {
    Process& process = start(inside(host) + Words{"sh", "-ec", script});
    if (process.wait() != 0) throw std::runtime_error("failed: " + script);
    return process.output();
  }

  /// Gives every host an /etc/hosts with these lines, after that for localhost.
  void resolve(const std::string& lines) {
    write_file(folder_ / "hosts", "127.0.0.1 localhost\n" + lines);
    for (int host = 0; host < hosts; ++host)
      shell(host, fmt::format("mount --bind {}/hosts /etc/hosts", folder_.string()));
  }

  bool has(const std::string& program) { return start({"sh", "-c", "command -v " + program}).wait() == 0; }

 private:
  std::vector<Process*> holders_;
};

}  // namespace troupe::test
