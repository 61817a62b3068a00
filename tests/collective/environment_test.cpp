#include "collective/nccl/environment.hpp"

#include "tests/collective/ranks.hpp"
#include "tests/core/fixtures.hpp"

namespace troupe::test {
namespace {

using namespace collective::nccl;
using testing::HasSubstr;

/// In a process of its own, with an environment that says nothing to NCCL.
void without_settings(const std::function<void()>& body) {
  if (std::filesystem::exists("/etc/nccl.conf")) GTEST_SKIP() << "this machine has settings of its own for NCCL";
  run_processes(1, [&](Process&) {
    for (const auto& [name, value] : user_settings()) unsetenv(name.c_str());
    setenv("NCCL_CONF_FILE", "/dev/null", 1);
    body();
  });
}

TEST(NcclEnvironment, AJobOnLoopbackKeepsNcclThere) {
  without_settings([] {
    const Settings loopback = {{"NCCL_SOCKET_IFNAME", "=lo"},
                               {"NCCL_SOCKET_FAMILY", "AF_INET"},
                               {"NCCL_RAS_ADDR", "127.0.0.1:28028"},
                               {"NCCL_P2P_NET_CHUNKSIZE", "524288"}};
    EXPECT_EQ(missing_settings({.local_host = "127.0.0.1"}), loopback);
    EXPECT_EQ(missing_settings({.local_host = "::ffff:127.0.0.2"}), loopback);
    EXPECT_EQ(missing_settings({.local_host = "::1"}).at("NCCL_SOCKET_FAMILY"), "AF_INET6");
  });
}

TEST(NcclEnvironment, WorkersThatShareAGpuPassForDifferentHosts) {
  without_settings([] {
    const collective::TransportOptions sharing{.local_host = "127.0.0.1", .shares_gpu = true};
    EXPECT_NE(missing_settings(sharing).at("NCCL_HOSTID"), missing_settings(sharing).at("NCCL_HOSTID"));
    setenv("NCCL_HOSTID", "node-a", 1);
    prepare_environment({.local_host = "127.0.0.1"});
    EXPECT_EQ(user_settings().at("NCCL_HOSTID"), "node-a");
    prepare_environment(sharing);
    EXPECT_NE(user_settings().at("NCCL_HOSTID"), "node-a");
  });
}

TEST(NcclEnvironment, TheUsersSettingsWinWhereverTheyStand) {
  without_settings([] {
    const ScratchFolder folder;
    const std::string file =
        folder.write("nccl.conf", "#NCCL_ALGO=Tree\nNCCL_SOCKET_IFNAME==ib0\nNCCL_RAS_ADDR=localhost:2\n");
    setenv("NCCL_CONF_FILE", file.c_str(), 1);
    setenv("NCCL_RAS_ADDR", "localhost:1", 1);
    EXPECT_EQ(user_settings(),
              (Settings{{"NCCL_CONF_FILE", file}, {"NCCL_RAS_ADDR", "localhost:1"}, {"NCCL_SOCKET_IFNAME", "=ib0"}}));
    setenv("NCCL_P2P_NET_CHUNKSIZE", "131072", 1);
    EXPECT_EQ(missing_settings({.local_host = "127.0.0.1"}), Settings());
  });
}

TEST(NcclEnvironment, SettingsThatDifferAmongMachinesAreNamed) {
  const Machine a{"a", {{"NCCL_ALGO", "Ring"}, {"NCCL_DEBUG", "WARN"}, {"NCCL_HOSTID", "1"}, {"NCCL_PROTO", "LL"}}};
  const Machine b{"b", {{"NCCL_ALGO", "Tree"}, {"NCCL_DEBUG", "WARN"}, {"NCCL_HOSTID", "2"}, {"NCCL_NET", "IB"}}};
  EXPECT_EQ(compare_settings(a, a), "");
  EXPECT_EQ(compare_settings(a, b),
            R"(NCCL's settings on a differ from those on b: NCCL_ALGO is "Ring" against "Tree"; )"
            R"(NCCL_NET is unset against "IB"; NCCL_PROTO is "LL" against unset)");
}

TEST(NcclEnvironment, SettingsThatWouldPreventARecoveryAreRefused) {
  EXPECT_THAT(refusal([] { check_settings({{"NCCL_COMM_BLOCKING", "1"}}); }), HasSubstr("NCCL_COMM_BLOCKING is set"));
  EXPECT_THAT(refusal([] { check_settings({{"NCCL_COMM_ID", "head:1"}}); }), HasSubstr("NCCL_COMM_ID is set"));
  EXPECT_NO_THROW(check_settings({{"NCCL_COMM_BLOCKING", "0"}, {"NCCL_DEBUG", "INFO"}}));
}

}  // namespace
}  // namespace troupe::test
