#include "actors/runtime/real/acceptor.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using asio::ip::tcp;
using namespace std::chrono_literals;

constexpr auto grace = 10s;

/// A small share of the open-file limit, so that strangers never take the descriptors that a checkpoint needs.
std::size_t count_places() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 8, 4, 2048);
}

tcp::endpoint resolve(asio::io_context& context, const Endpoint& endpoint) {
  asio::error_code not_literal;
  const auto address = asio::ip::make_address(endpoint.host, not_literal);
  if (!not_literal) return {address, endpoint.port};
  return *tcp::resolver(context).resolve(endpoint.host, std::to_string(endpoint.port)).begin();
}

}  // namespace

Acceptor::Acceptor(asio::io_context& context, const Endpoint& endpoint)
    : socket_(context), sweep_timer_(context), retry_timer_(context), places_(count_places()) {
  try {
    socket_ = tcp::acceptor(context, resolve(context, endpoint));
    endpoint_ = {socket_.local_endpoint().address().to_string(), socket_.local_endpoint().port()};
  } catch (const asio::system_error& error) {
    throw InputError(fmt::format("cannot listen on {}: {}", to_string(endpoint), error.code().message()));
  }
}

void Acceptor::open(Greeter greet) {
  greet_ = std::move(greet);
  accept();
  sweep();
}

void Acceptor::close() {
  socket_.close();
  while (!waiting_.empty()) turn_away_oldest();
}

void Acceptor::accept() {
  socket_.async_accept([this, self = shared_from_this()](asio::error_code fault, tcp::socket socket) {
    if (!socket_.is_open()) return;
    if (fault) {  // Most likely out of descriptors, where trying again at once would spin.
      if (!waiting_.empty()) turn_away_oldest();
      retry_timer_.expires_after(10ms);
      return retry_timer_.async_wait([self](asio::error_code) { self->accept(); });
    }
    if (waiting_.size() >= places_) turn_away_oldest();
    const auto connection = std::make_shared<Connection>(std::move(socket), std::chrono::steady_clock::now() + grace);
    waiting_.push_back(connection);
    connection->socket.async_wait(tcp::socket::wait_read, [self, connection](asio::error_code closed) {
      if (!closed) self->greet_(connection);
    });
    accept();
  });
}

void Acceptor::sweep() {
  const Time now = std::chrono::steady_clock::now();
  while (!waiting_.empty()) {
    const auto oldest = waiting_.front().lock();
    if (oldest && oldest->deadline > now) break;
    turn_away_oldest();
  }
  if (!socket_.is_open()) return;
  sweep_timer_.expires_after(1s);
  sweep_timer_.async_wait([self = shared_from_this()](asio::error_code) { self->sweep(); });
}

void Acceptor::turn_away_oldest() {
  asio::error_code ignored;
  if (const auto oldest = waiting_.front().lock(); oldest && !oldest->admitted) {
    std::ignore = oldest->socket.close(ignored);
  }
  waiting_.pop_front();
}

}  // namespace troupe::actors
