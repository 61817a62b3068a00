#include "collective/tcp/connector.hpp"

#include <asio/post.hpp>
#include <deque>
#include <map>
#include <thread>

#include "collective/tcp/handshake.hpp"
#include "troupe/core/error.hpp"

namespace troupe::collective::tcp {
namespace {

constexpr std::size_t most_callers = 64;

asio::ip::address parse_local_host(const std::string& host) {
  std::error_code fault;
  auto address = asio::ip::make_address(host, fault);
  if (fault) throw InputError(fmt::format("cannot listen for other workers on \"{}\": it is not an IP address", host));
  // A socket that serves both families reports IPv4 in this form.
  if (address.is_v6() && address.to_v6().is_v4_mapped()) return make_address_v4(asio::ip::v4_mapped, address.to_v6());
  return address;
}

class AsioConnector final : public Connector {
 public:
  AsioConnector(const std::string& local_host, const std::string& advertised_host, LinkOptions links) : links_(links) {
    const Tcp::endpoint endpoint(parse_local_host(local_host), 0);
    try {
      acceptor_ = Tcp::acceptor(io_, endpoint, false);
    } catch (const std::system_error& error) {
      throw InputError(fmt::format("cannot listen for other workers on {}: {}", local_host, error.code().message()));
    }
    std::string host = advertised_host.empty() ? endpoint.address().to_string() : advertised_host;
    if (host.find(':') != std::string::npos && !host.starts_with('[')) host = fmt::format("[{}]", host);
    address_ = fmt::format("{}:{}", host, acceptor_.local_endpoint().port());
    if (address_.size() > longest_address) throw InputError(fmt::format("\"{}\" is too long for a host's name", host));
    accept();
    thread_ = std::jthread([this] { io_.run(); });
  }

  ~AsioConnector() override { io_.stop(); }

  std::string address() const override { return address_; }

  std::unique_ptr<Line> open(Group group, Listener listener) override {
    detail::ensure(!group.ticket.empty(), "a group has a ticket");
    auto party = std::make_shared<Party>(std::move(group), std::move(listener), links_);
    asio::post(io_, [this, party] { dials_.try_emplace(party); });
    return std::make_unique<OpenLine>(*this, party);
  }

 private:
  class OpenLine final : public Line {
   public:
    OpenLine(AsioConnector& board, std::shared_ptr<Party> party) : board_(board), party_(std::move(party)) {}

    ~OpenLine() override {
      party_->leave();
      asio::post(board_.io_, [&board = board_, party = party_] { board.close(party); });
    }

    void request(int peer, std::string address) override {
      if (peer > party_->group().rank) return;
      asio::post(board_.io_, [&board = board_, party = party_, peer, address = std::move(address)] {
        board.dial(party, peer, address);
      });
    }

   private:
    AsioConnector& board_;
    std::shared_ptr<Party> party_;
  };

  void dial(const std::shared_ptr<Party>& party, int peer, const std::string& address) {
    const auto dial = std::make_shared<Dial>(io_, tls_, party, peer, address);
    dials_.at(party).push_back(dial);
    dial->start(host_of(address) == host_of(address_));
  }

  void close(const std::shared_ptr<Party>& party) {
    for (const auto& dial : dials_.at(party)) dial->stop();
    dials_.erase(party);
  }

  void accept() {
    acceptor_.async_accept([this](std::error_code fault, Tcp::socket socket) {
      if (fault) return accept_later();
      std::erase_if(callers_, [](const auto& caller) { return !caller->is_waiting(); });
      if (callers_.size() == most_callers) callers_.front()->hang_up();
      const auto caller = std::make_shared<Caller>(std::move(socket));
      callers_.push_back(caller);
      caller->start(tls_, [this](std::string_view identity) { return find_party(identity); });
      accept();
    });
  }

  /// The process is out of descriptors or memory, so trying again at once would spin.
  void accept_later() {
    for (const auto& caller : std::exchange(callers_, {})) caller->hang_up();
    pause_.expires_after(std::chrono::milliseconds(10));
    pause_.async_wait([this](std::error_code) { accept(); });
  }

  std::shared_ptr<Party> find_party(std::string_view identity) const {
    for (const auto& [party, dials] : dials_) {
      if (party->key().identity == identity) return party;
    }
    return nullptr;
  }

  asio::io_context io_{1};
  Tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  LinkOptions links_;
  TlsContext tls_ = make_tls_context();
  std::string address_;
  std::map<std::shared_ptr<Party>, std::vector<std::shared_ptr<Dial>>> dials_;  ///< Has a key for each open line.
  std::deque<std::shared_ptr<Caller>> callers_;                                 ///< Oldest first.
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Connector> make_connector(const std::string& local_host, const std::string& advertised_host,
                                          LinkOptions links) {
  return std::make_unique<AsioConnector>(local_host, advertised_host, links);
}

}  // namespace troupe::collective::tcp
