#pragma once

// The two ends of a link's handshake. A part of connector.cpp: all of it runs on the connector's thread.

#include <fmt/format.h>

#include <asio/connect.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>
#include <charconv>
#include <mutex>

#include "collective/tcp/connector.hpp"
#include "collective/tcp/greeting.hpp"
#include "collective/tcp/memory_link.hpp"

namespace troupe::collective::tcp {

/// A group for which links are wanted, and where they go.
class Party {
 public:
  Party(Group group, Connector::Listener listener, LinkOptions links)
      : group_(std::move(group)), key_(group_.ticket), links_(links), listener_(std::move(listener)) {}

  const Group& group() const { return group_; }
  const GroupKey& key() const { return key_; }
  const LinkOptions& links() const { return links_; }

  bool admits(const Hello& hello) const {
    return hello.receiver == group_.rank && hello.sender > group_.rank && hello.sender < group_.size;
  }

  void hand_over(int peer, std::unique_ptr<Link> link) {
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
  GroupKey key_;
  LinkOptions links_;
  std::mutex mutex_;
  std::optional<Connector::Listener> listener_;
};

/// Dials a peer until it answers. A refusal is final, since a worker listens for as long as it lives.
class Dial : public std::enable_shared_from_this<Dial> {
 public:
  Dial(asio::io_context& io, TlsContext tls, std::shared_ptr<Party> party, int peer, std::string address)
      : tls_(std::move(tls)),
        party_(std::move(party)),
        peer_(peer),
        address_(std::move(address)),
        resolver_(io),
        socket_(io),
        deadline_(io),
        pause_(io) {}

  void start(bool on_this_host) {
    const Group& group = party_->group();
    on_this_host_ = on_this_host;
    if (on_this_host && party_->links().shares_memory) memory_ = make_shared_memory(link_bytes(group.size));
    deadline_.expires_after(group.deadline);
    deadline_.async_wait(step([this](std::error_code) {
      fail(fmt::format("it did not answer within {} ms", party_->group().deadline.count()));
    }));
    resolve(address_);
  }

  void stop() {
    stopped_ = true;
    greeting_.reset();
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
                          greeting_.emplace(socket_, tls_, party_->key());
                          const bool is_local = on_this_host_ && stays_on_machine(socket_);
                          hello_ = {party_->group().rank, peer_, memory_ ? memory_->offer : Offer(),
                                    is_local || !party_->links().encrypts};
                          greet();
                        }));
  }

  void greet() try {
    const auto answer = greeting_->say(hello_) ? greeting_->hear() : std::nullopt;
    if (!answer) return greeting_->await(step([this](std::error_code fault) { fault ? dial_again() : greet(); }));
    if (answer->offer != hello_.offer) memory_.reset();
    party_->hand_over(peer_, greeting_->into_link(std::move(memory_), hello_.unencrypted && answer->unencrypted));
    stop();
  } catch (const Tls::Refused&) {
    fail("something else answers there");
  } catch (const Link::Broken&) {
    dial_again();
  }

  /// The peer does not know of the group yet, or had no room for one more caller.
  void dial_again() {
    pause_.expires_after(delay_);
    delay_ = std::min(2 * delay_, std::chrono::milliseconds(100));
    pause_.async_wait(step([this](std::error_code) { connect(); }));
  }

  TlsContext tls_;
  std::shared_ptr<Party> party_;
  int peer_;
  std::string address_;
  Tcp::resolver resolver_;
  Tcp::socket socket_;
  asio::steady_timer deadline_;
  asio::steady_timer pause_;
  std::vector<Tcp::endpoint> endpoints_;
  std::optional<Greeting> greeting_;
  Hello hello_;
  std::unique_ptr<SharedMemory> memory_;
  std::chrono::milliseconds delay_{1};
  bool on_this_host_ = false;
  bool stopped_ = false;
};

/// A connection to our port that has not been admitted.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  /// Null for an identity that is not known.
  using FindParty = std::function<std::shared_ptr<Party>(std::string_view identity)>;

  explicit Caller(Tcp::socket socket) : socket_(std::move(socket)), deadline_(socket_.get_executor()) {}

  bool is_waiting() const { return socket_.is_open(); }

  /// Hands a link to the party whose key the caller shows, or hangs up.
  void start(const TlsContext& tls, FindParty find_party) {
    deadline_.expires_after(std::chrono::seconds(10));
    deadline_.async_wait([self = shared_from_this()](std::error_code) { self->hang_up(); });
    greeting_.emplace(socket_, tls, Tls::FindKey([this, find_party = std::move(find_party)](std::string_view identity) {
                        party_ = find_party(identity);
                        return party_ ? &party_->key() : nullptr;
                      }));
    greet();
  }

  void hang_up() {
    greeting_.reset();
    memory_.reset();
    std::error_code ignored;
    std::ignore = socket_.close(ignored);
    deadline_.cancel();
  }

 private:
  void greet() try {
    if (const auto hello = answer_ ? std::nullopt : greeting_->hear()) {
      if (!party_ || !party_->admits(*hello)) return hang_up();
      answer_ = answer_to(*hello);
    }
    if (!answer_ || !greeting_->say(*answer_)) {
      return greeting_->await([self = shared_from_this()](std::error_code fault) {
        fault || !self->is_waiting() ? self->hang_up() : self->greet();
      });
    }
    party_->hand_over(answer_->receiver, greeting_->into_link(std::move(memory_), answer_->unencrypted));
    hang_up();
  } catch (const Link::Broken&) {
    hang_up();
  }

  Hello answer_to(const Hello& hello) {
    if (hello.offer.nonce != 0 && party_->links().shares_memory)
      memory_ = open_shared_memory(hello.offer, link_bytes(party_->group().size));
    return {hello.receiver, hello.sender, memory_ ? memory_->offer : Offer(),
            hello.unencrypted && (stays_on_machine(socket_) || !party_->links().encrypts)};
  }

  Tcp::socket socket_;
  asio::steady_timer deadline_;
  std::optional<Greeting> greeting_;
  std::shared_ptr<Party> party_;  ///< The one that the caller has named.
  std::optional<Hello> answer_;
  std::unique_ptr<SharedMemory> memory_;
};

}  // namespace troupe::collective::tcp
