#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace troupe::actors {

struct Endpoint {
  std::string host = "127.0.0.1";  ///< A name, or an IPv4 or IPv6 address.
  std::uint16_t port = 0;          ///< 0 lets a listener pick a free one.

  /// Reads "HOST:PORT", where an IPv6 address stands in brackets. Throws an InputError.
  static Endpoint parse(std::string_view text);

  bool operator==(const Endpoint&) const = default;
};

std::string to_string(const Endpoint& endpoint);

/// Of an IP address as a socket reports it.
bool is_loopback(std::string_view address);

}  // namespace troupe::actors
