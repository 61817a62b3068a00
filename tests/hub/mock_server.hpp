#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "troupe/core/detail/descriptor.hpp"
#include "troupe/core/error.hpp"

namespace troupe::test {

/// An HTTP server on loopback. It answers one request at a time with whatever bytes its handler returns, and hangs up;
/// given none, it stays silent until the client leaves.
class MockServer {
 public:
  using Handler = std::function<std::string(const std::string& request)>;

  explicit MockServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    detail::ensure(::bind(listener_.number(), generic, size) == 0 && ::listen(listener_.number(), 64) == 0 &&
                       ::getsockname(listener_.number(), generic, &size) == 0,
                   "a port on loopback is free");
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::jthread([this] {
      while (serve(detail::Descriptor(::accept(listener_.number(), nullptr, nullptr)))) {
      }
    });
  }
  ~MockServer() { ::shutdown(listener_.number(), SHUT_RDWR); }

  const std::string& url() const { return url_; }

  /// How many requests have held this text.
  int count(std::string_view text = "") const {
    const std::scoped_lock lock(mutex_);
    int found = 0;
    for (const std::string& request : requests_) found += request.find(text) != std::string::npos ? 1 : 0;
    return found;
  }

 private:
  bool serve(const detail::Descriptor& client) {
    if (!client.is_open()) return false;
    std::string request;
    char letter = 0;
    while (!request.ends_with("\r\n\r\n") && ::recv(client.number(), &letter, 1, 0) == 1) request += letter;
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(request);
    }
    const std::string reply = handler_(request);
    ::send(client.number(), reply.data(), reply.size(), MSG_NOSIGNAL);
    if (reply.empty()) ::recv(client.number(), &letter, 1, 0);
    return true;
  }

  Handler handler_;
  detail::Descriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

}  // namespace troupe::test
