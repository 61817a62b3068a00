#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace troupe::test {

/// A TCP socket on 127.0.0.1.
class Socket {
 public:
  static Socket connect(int port);

  /// Listens on a free port.
  static Socket listen();

  /// Holds a free port, which no other test is then given, but on which a program may listen with SO_REUSEADDR.
  static Socket reserve();

  Socket(Socket&& other) noexcept : file_(std::exchange(other.file_, -1)) {}
  ~Socket();

  int port() const;

  /// Sends as much as the peer takes without making us wait.
  void offer(std::string_view bytes) const;

  /// All that comes until the peer closes.
  std::string receive() const;

 private:
  Socket();

  int file_;
};

struct Listener {
  std::string address;  ///< Such as "127.0.0.1" or "::".
  int port = 0;
};

/// The TCP sockets on which a process listens.
std::vector<Listener> listeners_of(pid_t pid);

bool has_ipv6_loopback();

/// The body of the answer from "http://127.0.0.1:PORT/PATH".
std::string http_get(const std::string& url);

}  // namespace troupe::test
