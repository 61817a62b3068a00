#include "actors/runtime/endpoint.hpp"

#include <fmt/format.h>

#include <charconv>

#include "troupe/core/error.hpp"

namespace troupe::actors {

Endpoint Endpoint::parse(std::string_view text) {
  if (const auto colon = text.rfind(':'); colon != std::string_view::npos) {
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    const bool plain = !host.empty() && host.find_first_of(bracketed ? "[]/ " : "[]/ :") == std::string_view::npos;

    std::uint16_t port = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, fault] = std::from_chars(text.data() + colon + 1, end, port);
    if (plain && fault == std::errc() && stop == end) return {std::string(host), port};
  }
  throw InputError(fmt::format("\"{}\" is not HOST:PORT, such as 10.0.0.1:7070, node-a:7070 or [::1]:7070", text));
}

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("::ffff:127.") || address == "::1";
}

std::string to_string(const Endpoint& endpoint) {
  const bool ipv6 = endpoint.host.find(':') != std::string::npos;
  return ipv6 ? fmt::format("[{}]:{}", endpoint.host, endpoint.port)
              : fmt::format("{}:{}", endpoint.host, endpoint.port);
}

}  // namespace troupe::actors
