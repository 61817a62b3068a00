#include "actors/runtime/real/tls_link.hpp"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <asio/connect.hpp>
#include <asio/dispatch.hpp>
#include <asio/read.hpp>
#include <asio/ssl.hpp>
#include <asio/write.hpp>
#include <bit>

#include "actors/runtime/real/acceptor.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using asio::ip::tcp;

static_assert(std::endian::native == std::endian::little);

/// A peer that lets this much pile up is not reading.
constexpr std::size_t max_unsent = 16 * Link::max_frame;

class Keys {
 public:
  explicit Keys(const std::string& token) : context_(asio::ssl::context::tlsv13) {
    SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), key_.data());
    SSL_CTX* const native = context_.native_handle();
    // These callbacks tie the key to SHA-256, so the suite must use it too.
    detail::ensure(SSL_CTX_set_ciphersuites(native, "TLS_AES_128_GCM_SHA256") == 1, "OpenSSL has TLS 1.3");
    SSL_CTX_set_ex_data(native, index(), this);
    SSL_CTX_set_num_tickets(native, 0);
    SSL_CTX_set_psk_server_callback(
        native, [](SSL* ssl, const char*, unsigned char* key, unsigned room) { return copy_key(ssl, key, room); });
    SSL_CTX_set_psk_client_callback(
        native, [](SSL* ssl, const char*, char* identity, unsigned identity_room, unsigned char* key, unsigned room) {
          std::snprintf(identity, identity_room, "troupe");
          return copy_key(ssl, key, room);
        });
  }
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;

  asio::ssl::context& context() { return context_; }

 private:
  static int index() {
    static const int slot = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
    return slot;
  }

  static unsigned copy_key(SSL* ssl, unsigned char* key, unsigned room) {
    const auto& keys = *static_cast<const Keys*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), index()));
    if (room < keys.key_.size()) return 0;
    std::ranges::copy(keys.key_, key);
    return keys.key_.size();
  }

  asio::ssl::context context_;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> key_{};
};

/// The alerts with which OpenSSL's versions answer a wrong key.
bool means_wrong_key(asio::error_code fault) {
  const int reason = ERR_GET_REASON(fault.value());
  return fault.category() == asio::error::get_ssl_category() &&
         (reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR || reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER);
}

class TlsLink final : public Link, public std::enable_shared_from_this<TlsLink> {
 public:
  TlsLink(std::shared_ptr<Acceptor::Connection> end, std::shared_ptr<Keys> keys, LinkOwner owner)
      : end_(std::move(end)),
        keys_(std::move(keys)),
        executor_(end_->socket.get_executor()),
        stream_(end_->socket, keys_->context()),
        owner_(std::move(owner)) {}

  void accept() { shake_hands(asio::ssl::stream_base::server); }

  void dial(const Endpoint& endpoint) {
    known_to_owner_ = true;
    stream_.set_verify_mode(asio::ssl::verify_peer);  // We trust no authority, so this refuses every certificate.
    asio::error_code not_literal;
    const auto address = asio::ip::make_address(endpoint.host, not_literal);
    if (!not_literal) return connect({{address, endpoint.port}});

    const auto resolver = std::make_shared<tcp::resolver>(executor_);
    resolver->async_resolve(
        endpoint.host, std::to_string(endpoint.port), tcp::resolver::numeric_service,
        then([this, resolver](const tcp::resolver::results_type& found) { connect({found.begin(), found.end()}); }));
  }

  void send(Bytes frame) override {
    asio::dispatch(executor_, [self = shared_from_this(), frame = std::move(frame)] { self->enqueue(frame); });
  }

  void close() override {
    asio::dispatch(executor_, [self = shared_from_this()] { self->shut(); });
  }

 private:
  /// A completion handler that keeps the link alive, and goes on only if all is well.
  template <class Next>
  struct Then {
    std::shared_ptr<TlsLink> link;
    Next next;

    void operator()(asio::error_code fault, const auto&... results) {
      if (fault) link->fail(fault);
      if (!link->closed_) next(results...);
    }
  };

  template <class Next>
  Then<Next> then(Next next) {
    return {shared_from_this(), std::move(next)};
  }

  void connect(const std::vector<tcp::endpoint>& candidates) {
    asio::async_connect(end_->socket, candidates,
                        then([this](const tcp::endpoint&) { shake_hands(asio::ssl::stream_base::client); }));
  }

  void shake_hands(asio::ssl::stream_base::handshake_type side) {
    asio::error_code fault;
    std::ignore = end_->socket.set_option(tcp::no_delay(true), fault);
    std::string local_host = end_->socket.local_endpoint(fault).address().to_string();
    if (fault) return fail(fault);
    stream_.async_handshake(side, then([this, local_host = std::move(local_host)] {
                              end_->admitted = known_to_owner_ = true;
                              owner_.send(LinkOpened{shared_from_this(), local_host});
                              read();
                              write();
                            }));
  }

  void read() {
    asio::async_read(stream_, asio::buffer(&length_, sizeof length_), then([this](std::size_t) {
                       if (length_ > max_frame) return fail(fmt::format("it announced a frame of {} bytes", length_));
                       incoming_.resize(length_);
                       asio::async_read(stream_, asio::buffer(incoming_), then([this](std::size_t) {
                                          owner_.send(LinkReceived{shared_from_this(), std::exchange(incoming_, {})});
                                          read();
                                        }));
                     }));
  }

  void enqueue(const Bytes& frame) {
    if (closed_) return;
    if (unsent_.size() > max_unsent) return fail("it does not read what it is sent");
    const auto length = std::bit_cast<std::array<std::byte, 4>>(static_cast<std::uint32_t>(frame.size()));
    unsent_.insert(unsent_.end(), length.begin(), length.end());
    unsent_.insert(unsent_.end(), frame.begin(), frame.end());
    write();
  }

  void write() {
    if (!end_->admitted || !sending_.empty() || unsent_.empty()) return;
    sending_.swap(unsent_);
    asio::async_write(stream_, asio::buffer(sending_), then([this](std::size_t) {
                        sending_.clear();
                        write();
                      }));
  }

  void fail(asio::error_code fault) {
    const bool hung_up = fault == asio::error::eof || fault == asio::ssl::error::stream_truncated;
    fail(hung_up ? "the connection was closed" : fault.message(), !end_->admitted && means_wrong_key(fault));
  }

  void fail(std::string cause, bool wrong_token = false) {
    if (!closed_ && known_to_owner_) owner_.send(LinkClosed{shared_from_this(), std::move(cause), wrong_token});
    shut();
  }

  void shut() {
    closed_ = true;
    asio::error_code ignored;
    std::ignore = end_->socket.close(ignored);
  }

  std::shared_ptr<Acceptor::Connection> end_;
  std::shared_ptr<Keys> keys_;
  asio::any_io_executor executor_;
  asio::ssl::stream<tcp::socket&> stream_;
  LinkOwner owner_;
  bool known_to_owner_ = false;
  bool closed_ = false;
  std::uint32_t length_ = 0;
  Bytes incoming_;
  Bytes sending_;
  Bytes unsent_;
};

class TlsListener final : public Listener {
 public:
  TlsListener(asio::io_context& context, const Endpoint& endpoint, const std::string& token)
      : acceptor_(std::make_shared<Acceptor>(context, endpoint)), keys_(std::make_shared<Keys>(token)) {}
  ~TlsListener() override { acceptor_->close(); }

  Endpoint endpoint() const override { return acceptor_->endpoint(); }

  void accept(LinkOwner owner) override {
    acceptor_->open([keys = keys_, owner = std::move(owner)](const std::shared_ptr<Acceptor::Connection>& connection) {
      std::make_shared<TlsLink>(connection, keys, owner)->accept();
    });
  }

 private:
  std::shared_ptr<Acceptor> acceptor_;
  std::shared_ptr<Keys> keys_;
};

}  // namespace

std::unique_ptr<Listener> listen_for_tls(asio::io_context& context, const Endpoint& endpoint,
                                         const std::string& token) {
  return std::make_unique<TlsListener>(context, endpoint, token);
}

std::shared_ptr<Link> dial_tls(asio::io_context& context, const Endpoint& endpoint, const std::string& token,
                               LinkOwner owner) {
  const auto link = std::make_shared<TlsLink>(std::make_shared<Acceptor::Connection>(tcp::socket(context)),
                                              std::make_shared<Keys>(token), std::move(owner));
  asio::dispatch(context, [link, endpoint] { link->dial(endpoint); });
  return link;
}

}  // namespace troupe::actors
