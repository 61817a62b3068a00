#include "cluster/launch/network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <memory>
#include <set>

#include "run/descriptor.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {
namespace {

struct Interface {
  std::string name;
  std::string address;
};

std::string numeric_host(const sockaddr& address) {
  std::string host(NI_MAXHOST, '\0');
  const socklen_t size = address.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return getnameinfo(&address, size, host.data(), NI_MAXHOST, nullptr, 0, NI_NUMERICHOST) == 0 ? host.c_str() : "";
}

/// Those that are up, with IPv4 addresses first. A link-local address means nothing on another machine.
std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw std::system_error(errno, std::generic_category(), "cannot list the interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family) continue;
      const std::string address = numeric_host(*each->ifa_addr);
      const bool link_local = address.starts_with("fe80:") || address.starts_with("169.254.");
      if ((each->ifa_flags & IFF_RUNNING) != 0 && !link_local) interfaces.push_back({each->ifa_name, address});
    }
  }
  return interfaces;
}

/// Begins to connect. A datagram socket only looks up its route, and sends nothing.
run::Descriptor call(const actors::Endpoint& endpoint, int type, std::error_code& fault) {
  const addrinfo hints{.ai_socktype = type};
  addrinfo* found = nullptr;
  if (getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found) != 0) {
    fault = std::make_error_code(std::errc::no_such_device_or_address);
    return run::Descriptor();
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  run::Descriptor caller(socket(found->ai_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const bool begun =
      caller.valid() && (connect(caller.get(), found->ai_addr, found->ai_addrlen) == 0 || errno == EINPROGRESS);
  if (!begun) fault = {errno, std::generic_category()};
  return caller;
}

}  // namespace

std::string address_of_interface(const std::string& name) {
  std::set<std::string> names;
  for (const Interface& each : list_interfaces()) {
    if (each.name == name) return each.address;
    names.insert(each.name);
  }
  throw InputError(
      fmt::format("--interface is {}, expected one that is up and has an address: {}", name, fmt::join(names, ", ")));
}

std::string address_towards(const std::string& peer) {
  std::error_code fault;
  const run::Descriptor route = call({peer, 9}, SOCK_DGRAM, fault);
  sockaddr_storage storage{};
  auto* const local = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (!fault && getsockname(route.get(), local, &size) == 0 && !actors::is_loopback(numeric_host(*local))) {
    return numeric_host(*local);
  }
  for (const Interface& each : list_interfaces()) {
    if (!actors::is_loopback(each.address)) return each.address;
  }
  return actors::Endpoint().host;
}

std::vector<std::error_code> knock(std::span<const actors::Endpoint> endpoints, std::chrono::milliseconds deadline) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::error_code> faults(endpoints.size());
  std::vector<run::Descriptor> callers;
  callers.reserve(endpoints.size());
  for (std::size_t i = 0; i < endpoints.size(); ++i) callers.push_back(call(endpoints[i], SOCK_STREAM, faults[i]));

  const auto end = Clock::now() + deadline;
  for (std::size_t i = 0; i < endpoints.size(); ++i) {
    if (faults[i]) continue;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(end - Clock::now(), Clock::duration()));
    pollfd wait{.fd = callers[i].get(), .events = POLLOUT};
    int fault = ETIMEDOUT;
    socklen_t size = sizeof fault;
    if (poll(&wait, 1, static_cast<int>(left.count())) == 1) getsockopt(wait.fd, SOL_SOCKET, SO_ERROR, &fault, &size);
    faults[i] = {fault, std::generic_category()};
  }
  return faults;
}

}  // namespace troupe::cluster
