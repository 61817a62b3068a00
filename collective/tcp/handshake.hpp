#pragma once

// The two ends of a link's handshake. A part of switchboard.cpp: all of it runs on the switchboard's thread.

#include <fmt/format.h>

#include <asio/connect.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <charconv>
#include <mutex>

#include "collective/tcp/frames.hpp"
#include "collective/tcp/memory_link.hpp"
#include "collective/tcp/switchboard.hpp"

namespace troupe::collective::tcp {

using Tcp = asio::ip::tcp;

/// A group for which links are wanted, and where they go.
class Party {
 public:
  Party(Group group, Switchboard::Listener listener, bool shares_memory)
      : group_(std::move(group)), shares_memory_(shares_memory), listener_(std::move(listener)) {}

  const Group& group() const { return group_; }
  bool shares_memory() const { return shares_memory_; }

  bool admits(const Hello& hello) const {
    // Its time tells nothing of where two tickets differ.
    volatile unsigned difference = hello.ticket.size() != group_.ticket.size() ? 1 : 0;
    for (std::size_t i = 0; i < std::min(hello.ticket.size(), group_.ticket.size()); ++i) {
      difference = difference | static_cast<unsigned char>(hello.ticket[i] ^ group_.ticket[i]);
    }
    return difference == 0 && hello.receiver == group_.rank && hello.sender > group_.rank && hello.sender < group_.size;
  }

  void hand_over(int peer, Tcp::socket& socket, std::unique_ptr<SharedMemory> memory) {
    std::error_code fault;
    std::ignore = socket.set_option(Tcp::no_delay(true), fault);
    detail::Descriptor descriptor(fault ? -1 : socket.release(fault));
    if (fault) return fail({fmt::format("the link to rank {} broke: {}", peer, fault.message()), peer});
    auto link =
        memory ? make_memory_link(std::move(descriptor), std::move(*memory)) : make_socket_link(std::move(descriptor));
    const std::scoped_lock lock(mutex_);
    if (listener_) listener_->linked(peer, std::move(link));
  }

  void fail(Failure failure) {
    const std::scoped_lock lock(mutex_);
    if (listener_) listener_->failed(std::move(failure));
  }

  /// Any thread may call this one.
  void leave() {
    const std::scoped_lock lock(mutex_);
    listener_.reset();
  }

 private:
  Group group_;
  bool shares_memory_;
  std::mutex mutex_;
  std::optional<Switchboard::Listener> listener_;
};

/// Dials a peer until it answers. A refusal is final, since a worker listens for as long as it lives.
class Dial : public std::enable_shared_from_this<Dial> {
 public:
  Dial(asio::io_context& io, std::shared_ptr<Party> party, int peer, std::string address)
      : party_(std::move(party)),
        peer_(peer),
        address_(std::move(address)),
        resolver_(io),
        socket_(io),
        deadline_(io),
        pause_(io) {}

  void start(bool on_this_host) {
    const Group& group = party_->group();
    if (on_this_host && party_->shares_memory()) memory_ = make_shared_memory(link_bytes(group.size));
    hello_ = encode_hello({group.ticket, group.rank, peer_, memory_ ? memory_->offer : Offer()});
    answer_.resize(hello_.size());
    deadline_.expires_after(group.deadline);
    deadline_.async_wait(step([this](std::error_code) {
      fail(fmt::format("it did not answer within {} ms", party_->group().deadline.count()));
    }));
    resolve(address_);
  }

  void stop() {
    stopped_ = true;
    memory_.reset();
    std::error_code ignored;
    std::ignore = socket_.close(ignored);
    resolver_.cancel();
    deadline_.cancel();
    pause_.cancel();
  }

 private:
  /// A handler that keeps the dial alive, and does nothing once it has stopped.
  template <class Next>
  struct Step {
    std::shared_ptr<Dial> dial;
    Next next;
    void operator()(std::error_code fault, const auto&...) const {
      if (!dial->stopped_) next(fault);
    }
  };

  template <class Next>
  Step<Next> step(Next next) {
    return {shared_from_this(), std::move(next)};
  }

  void fail(std::string_view cause) {
    party_->fail({fmt::format("cannot reach rank {} at {}: {}", peer_, address_, cause), peer_});
    stop();
  }

  void resolve(const std::string& address) {
    const std::size_t colon = address.rfind(':');
    std::uint16_t port = 0;
    if (colon != std::string::npos) std::from_chars(&address[colon + 1], &address[address.size()], port);
    if (port == 0) return fail("that is not host:port");
    const std::string host = address.starts_with('[') ? address.substr(1, colon - 2) : address.substr(0, colon);
    std::error_code is_name;
    if (const auto literal = asio::ip::make_address(host, is_name); !is_name) {
      endpoints_.emplace_back(literal, port);
      return connect();
    }
    resolver_.async_resolve(host, std::to_string(port), Tcp::resolver::numeric_service,
                            [this, self = shared_from_this()](std::error_code fault, const auto& found) {
                              if (stopped_) return;
                              if (fault) return fail(fault.message());
                              endpoints_.assign(found.begin(), found.end());
                              connect();
                            });
  }

  void connect() {
    asio::async_connect(socket_, endpoints_, step([this](std::error_code fault) {
                          if (fault == asio::error::connection_reset) return dial_again();
                          if (fault) return fail(fault.message());
                          asio::async_write(socket_, asio::buffer(hello_), step([this](std::error_code unsent) {
                                              unsent ? dial_again() : await_answer();
                                            }));
                        }));
  }

  void await_answer() {
    asio::async_read(socket_, asio::buffer(answer_), step([this](std::error_code fault) {
                       if (fault) return dial_again();
                       if (!memory_ || !is_answer_with(memory_->offer)) memory_.reset();
                       if (!memory_ && !is_answer_with({})) return fail("something else answers there");
                       party_->hand_over(peer_, socket_, std::move(memory_));
                       stop();
                     }));
  }

  bool is_answer_with(const Offer& offer) const {
    return answer_ == encode_hello({party_->group().ticket, peer_, party_->group().rank, offer});
  }

  /// The peer had no room for one more caller.
  void dial_again() {
    pause_.expires_after(delay_);
    delay_ = std::min(2 * delay_, std::chrono::milliseconds(100));
    pause_.async_wait(step([this](std::error_code) { connect(); }));
  }

  std::shared_ptr<Party> party_;
  int peer_;
  std::string address_;
  Tcp::resolver resolver_;
  Tcp::socket socket_;
  asio::steady_timer deadline_;
  asio::steady_timer pause_;
  std::vector<Tcp::endpoint> endpoints_;
  std::vector<std::byte> hello_;
  std::vector<std::byte> answer_;
  std::unique_ptr<SharedMemory> memory_;
  std::chrono::milliseconds delay_{1};
  bool stopped_ = false;
};

/// A connection to our port that has not been admitted.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  explicit Caller(Tcp::socket socket) : socket_(std::move(socket)), deadline_(socket_.get_executor()) {}

  bool is_waiting() const { return socket_.is_open() && !admitted_; }

  /// Set once it has said a well-formed hello.
  const std::optional<Hello>& hello() const { return hello_; }

  /// Reads the hello and then calls `spoke`, or hangs up.
  void start(std::function<void()> spoke) {
    deadline_.expires_after(std::chrono::seconds(10));
    deadline_.async_wait([self = shared_from_this()](std::error_code) { self->hang_up(); });
    bytes_.resize(word_bytes);
    read_from(0, [this, spoke = std::move(spoke)] {
      const auto size = hello_size(std::span(bytes_).first<word_bytes>());
      if (!size) return hang_up();
      bytes_.resize(*size);
      read_from(word_bytes, [this, spoke] {
        hello_ = decode_hello(bytes_);
        hello_ ? spoke() : hang_up();
      });
    });
  }

  void admit(const std::shared_ptr<Party>& party) {
    admitted_ = true;
    if (hello_->offer.nonce != 0 && party->shares_memory())
      memory_ = open_shared_memory(hello_->offer, link_bytes(party->group().size));
    bytes_ = encode_hello({hello_->ticket, hello_->receiver, hello_->sender, memory_ ? memory_->offer : Offer()});
    asio::async_write(socket_, asio::buffer(bytes_), [self = shared_from_this(), party](std::error_code fault, auto) {
      if (!fault && self->socket_.is_open())
        party->hand_over(self->hello_->sender, self->socket_, std::move(self->memory_));
      self->hang_up();
    });
  }

  void hang_up() {
    memory_.reset();
    std::error_code ignored;
    std::ignore = socket_.close(ignored);
    deadline_.cancel();
  }

 private:
  void read_from(std::size_t offset, std::function<void()> next) {
    asio::async_read(socket_, asio::buffer(bytes_) + offset,
                     [self = shared_from_this(), next = std::move(next)](std::error_code fault, std::size_t) {
                       fault || !self->socket_.is_open() ? self->hang_up() : next();
                     });
  }

  Tcp::socket socket_;
  asio::steady_timer deadline_;
  std::vector<std::byte> bytes_;
  std::optional<Hello> hello_;
  std::unique_ptr<SharedMemory> memory_;
  bool admitted_ = false;
};

}  // namespace troupe::collective::tcp
