#pragma once

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>
#include <deque>

#include "actors/runtime/environment.hpp"

namespace troupe::actors {

/// A port that strangers cannot clog. Until it is admitted, a connection has a few seconds and one of a bounded number
/// of places, which the oldest gives up to the newest. One that stays silent costs nothing but its descriptor.
class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  struct Connection {
    asio::ip::tcp::socket socket;
    Time deadline;
    bool admitted = false;  ///< Set it to lift the deadline.
  };
  using Greeter = std::function<void(const std::shared_ptr<Connection>&)>;

  /// Binds the port, or throws an InputError.
  Acceptor(asio::io_context& context, const Endpoint& endpoint);

  const Endpoint& endpoint() const { return endpoint_; }

  /// Calls `greet` with each connection once that has sent something. It closes when nobody holds it any more.
  void open(Greeter greet);

  /// Only once the context has stopped, or on its thread.
  void close();

 private:
  void accept();
  void sweep();
  void turn_away_oldest();

  asio::ip::tcp::acceptor socket_;
  asio::steady_timer sweep_timer_;
  asio::steady_timer retry_timer_;
  Endpoint endpoint_;
  std::size_t places_;
  Greeter greet_;
  std::deque<std::weak_ptr<Connection>> waiting_;  ///< Oldest first.
};

}  // namespace troupe::actors
