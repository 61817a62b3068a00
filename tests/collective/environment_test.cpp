#include "collective/nccl/environment.hpp"

#include "tests/collective/ranks.hpp"
#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using collective::nccl::missing_settings;
using Settings = std::map<std::string, std::string>;

/// In a process of its own, with an environment that says nothing to NCCL.
void without_settings(const std::function<void()>& body) {
  if (std::filesystem::exists("/etc/nccl.conf")) GTEST_SKIP() << "this machine has settings of its own for NCCL";
  run_processes(1, [&](Process&) {
    for (const char* name :
         {"HOME", "NCCL_CONF_FILE", "NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY", "NCCL_RAS_ADDR", "NCCL_HOSTID"}) {
      unsetenv(name);
    }
    body();
  });
}

TEST(NcclEnvironment, AJobOnLoopbackKeepsNcclThere) {
  without_settings([] {
    const Settings loopback = {
        {"NCCL_SOCKET_IFNAME", "=lo"}, {"NCCL_SOCKET_FAMILY", "AF_INET"}, {"NCCL_RAS_ADDR", "127.0.0.1:28028"}};
    EXPECT_EQ(missing_settings({.local_host = "127.0.0.1"}), loopback);
    EXPECT_EQ(missing_settings({.local_host = "::ffff:127.0.0.2"}), loopback);
    EXPECT_EQ(missing_settings({.local_host = "::1"}).at("NCCL_SOCKET_FAMILY"), "AF_INET6");
  });
}

TEST(NcclEnvironment, WorkersThatShareAGpuPassForDifferentHosts) {
  without_settings([] {
    const collective::TransportOptions sharing{.local_host = "127.0.0.1", .shares_gpu = true};
    EXPECT_NE(missing_settings(sharing).at("NCCL_HOSTID"), missing_settings(sharing).at("NCCL_HOSTID"));
  });
}

TEST(NcclEnvironment, TheUsersSettingsWinWhereverTheyStand) {
  without_settings([] {
    const ScratchFolder home;
    home.write(".nccl.conf", "# mine\nNCCL_SOCKET_IFNAME=ib0\n");
    setenv("HOME", home.path().c_str(), 1);
    setenv("NCCL_RAS_ADDR", "localhost:1", 1);
    EXPECT_EQ(missing_settings({.local_host = "127.0.0.1"}), Settings());
  });
}

}  // namespace
}  // namespace troupe::test
