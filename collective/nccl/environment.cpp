#include "collective/nccl/environment.hpp"

#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <random>
#include <vector>

#include "troupe/core/error.hpp"

namespace troupe::collective::nccl {
namespace {

/// The user's and then the machine's. NCCL asks the password database for the home folder, and not HOME.
std::vector<std::string> configuration_files() {
  const std::string shared = "/etc/nccl.conf";
  if (const char* const named = std::getenv("NCCL_CONF_FILE"); named != nullptr && *named != '\0')
    return {named, shared};
  if (const passwd* const user = getpwuid(getuid())) return {fmt::format("{}/.nccl.conf", user->pw_dir), shared};
  return {shared};
}

std::string value_on(const Machine& machine, const std::string& name) {
  const auto found = machine.settings.find(name);
  return found == machine.settings.end() ? "unset" : fmt::format("\"{}\"", found->second);
}

std::optional<std::string> interface_with(const std::string& host) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const socklen_t size = entry->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ifa_addr, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) continue;
    if (host == text.data()) return entry->ifa_name;
  }
  return {};
}

}  // namespace

Settings user_settings() {
  Settings settings;
  const auto note = [&](std::string_view line) {
    const std::size_t sign = line.find('=');
    if (line.starts_with("NCCL_") && sign != std::string_view::npos)
      settings.emplace(line.substr(0, sign), line.substr(sign + 1));
  };
  for (char* const* entry = environ; *entry != nullptr; ++entry) note(*entry);
  for (const std::string& file : configuration_files()) {
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) note(line);
  }
  return settings;
}

void check_settings(const Settings& settings) {
  const auto refuse = [](std::string_view name, std::string_view harm) {
    throw InputError(
        fmt::format("{} is set, in the environment or in an nccl.conf, and would {}; unset it", name, harm));
  };
  if (settings.contains("NCCL_COMM_ID")) {
    refuse("NCCL_COMM_ID", "make every group of workers meet at one address, whichever of them are left");
  }
  const auto blocking = settings.find("NCCL_COMM_BLOCKING");
  if (blocking != settings.end() && std::strtol(blocking->second.c_str(), nullptr, 0) == 1) {
    refuse("NCCL_COMM_BLOCKING", "keep workers waiting for one that has died");
  }
}

std::string compare_settings(const Machine& one, const Machine& other) {
  Settings all = one.settings;
  all.insert(other.settings.begin(), other.settings.end());
  all.erase("NCCL_HOSTID");  // It is there to differ.
  std::vector<std::string> differences;
  for (const auto& [name, value] : all) {
    const std::string here = value_on(one, name);
    const std::string there = value_on(other, name);
    if (here != there) differences.push_back(fmt::format("{} is {} against {}", name, here, there));
  }
  if (differences.empty()) return {};
  return fmt::format("NCCL's settings on {} differ from those on {}: {}", one.host, other.host,
                     fmt::join(differences, "; "));
}

Settings missing_settings(const TransportOptions& options) {
  const Settings given = user_settings();
  std::string host = options.local_host;
  if (constexpr std::string_view ipv4 = "::ffff:"; host.starts_with(ipv4)) host.erase(0, ipv4.size());
  const bool on_loopback = host.starts_with("127.") || host == "::1";

  Settings settings;
  // Left alone, NCCL listens on the first interface that is not loopback, whether or not peers can reach it.
  const auto interface = on_loopback ? "lo" : interface_with(host);
  if (interface && !given.contains("NCCL_SOCKET_IFNAME")) {
    settings["NCCL_SOCKET_IFNAME"] = '=' + *interface;  // This very name, not any that begins with it.
    settings["NCCL_SOCKET_FAMILY"] = host.find(':') == std::string::npos ? "AF_INET" : "AF_INET6";
  }
  // The default of NCCL's diagnostic service, without trusting what "localhost" resolves to.
  if (on_loopback) settings["NCCL_RAS_ADDR"] = host == "::1" ? "[::1]:28028" : "127.0.0.1:28028";
  // NCCL's 128 KiB suit many small transfers. Shards are large, and move in two thirds of the time with this.
  settings["NCCL_P2P_NET_CHUNKSIZE"] = "524288";
  std::erase_if(settings, [&](const auto& setting) { return given.contains(setting.first); });
  if (options.shares_gpu) {  // This one replaces the user's, which all workers of an agent would have alike.
    std::random_device random;
    settings["NCCL_HOSTID"] = fmt::format("troupe-{:08x}{:08x}", random(), random());
  }
  return settings;
}

void prepare_environment(const TransportOptions& options) {
  for (const auto& [name, value] : missing_settings(options)) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace troupe::collective::nccl
