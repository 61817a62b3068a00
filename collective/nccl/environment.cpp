#include "collective/nccl/environment.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <random>
#include <vector>

namespace troupe::collective::nccl {
namespace {

bool is_set_by_user(const std::string& name) {
  if (std::getenv(name.c_str()) != nullptr) return true;
  std::vector<std::string> files = {"/etc/nccl.conf"};
  if (const char* const named = std::getenv("NCCL_CONF_FILE"); named != nullptr && *named != '\0') {
    files.emplace_back(named);
  } else if (const char* const home = std::getenv("HOME")) {
    files.push_back(fmt::format("{}/.nccl.conf", home));
  }
  for (const std::string& file : files) {
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) {
      if (line.starts_with(name + '=')) return true;
    }
  }
  return false;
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

std::map<std::string, std::string> missing_settings(const TransportOptions& options) {
  std::string host = options.local_host;
  if (constexpr std::string_view ipv4 = "::ffff:"; host.starts_with(ipv4)) host.erase(0, ipv4.size());
  const bool on_loopback = host.starts_with("127.") || host == "::1";

  std::map<std::string, std::string> settings;
  // Left alone, NCCL listens on the first interface that is not loopback, whether or not peers can reach it.
  const auto interface = on_loopback ? "lo" : interface_with(host);
  if (interface && !is_set_by_user("NCCL_SOCKET_IFNAME")) {
    settings["NCCL_SOCKET_IFNAME"] = '=' + *interface;  // This very name, not any that begins with it.
    settings["NCCL_SOCKET_FAMILY"] = host.find(':') == std::string::npos ? "AF_INET" : "AF_INET6";
  }
  // The default of NCCL's diagnostic service, without trusting what "localhost" resolves to.
  if (on_loopback) settings["NCCL_RAS_ADDR"] = host == "::1" ? "[::1]:28028" : "127.0.0.1:28028";
  if (options.shares_gpu) {
    std::random_device random;
    settings["NCCL_HOSTID"] = fmt::format("troupe-{:08x}{:08x}", random(), random());
  }
  std::erase_if(settings, [](const auto& setting) { return is_set_by_user(setting.first); });
  return settings;
}

void prepare_environment(const TransportOptions& options) {
  for (const auto& [name, value] : missing_settings(options)) setenv(name.c_str(), value.c_str(), 0);
}

}  // namespace troupe::collective::nccl
