#include "actors/runtime/simulated/transport.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "troupe/core/error.hpp"

namespace troupe::actors::simulated {

using namespace std::chrono_literals;
using collective::Failure;

namespace {

std::span<std::byte> bytes_in(std::span<float> data, Range part) {
  return std::as_writable_bytes(data.subspan(part.begin, part.size()));
}

void add_into(std::span<float> into, std::span<const float> from) {
  std::ranges::transform(into, from, into.begin(), std::plus());
}

}  // namespace

/// Every operation is an exchange: send some pieces, wait for some, and finish locally.
class Fabric::Member final : public collective::Communicator {
 public:
  Member(Process& process, collective::Group group, std::shared_ptr<std::vector<Seat>> seats)
      : process_(process), group_(std::move(group)), seats_(std::move(seats)) {
    Seat& seat = (*seats_)[rank()];
    seat.member = this;
    seat.host = process.host();
    for (auto& [from, message] : std::exchange(seat.early, {})) post(from, rank(), std::move(message));
    if (is_large()) sum_along_tree({});
    Exchange greeting{.finish = [this] { formed_ = true; }};
    for (const int peer : neighbours()) greeting.sends.push_back({peer}), greeting.receives.push_back({peer});
    queue(std::move(greeting));
    soon(group_.deadline, [this] {
      if (!formed_ && !failure_) fail({"the group did not form in time", first_silent_peer()});
    });
  }

  ~Member() override {  // NOLINT(bugprone-exception-escape): a broken invariant should end the test.
    (*seats_)[rank()].member = nullptr;
    hang_up();
  }

  int rank() const override { return group_.rank; }
  int size() const override { return group_.size; }
  void await(Fence /*fence*/) override {}

  void all_reduce(std::span<float> data) override {
    if (is_large()) return sum_along_tree(data);
    reduce_scatter(data, std::vector(size(), Range{0, std::ssize(data)}));
  }

  void reduce_scatter(std::span<float> data, std::vector<Range> parts) override {
    const std::span<float> own = data.subspan(parts[rank()].begin, parts[rank()].size());
    const auto terms = std::make_shared<std::vector<std::vector<float>>>(size(), std::vector<float>(own.size()));
    Exchange exchange{.may_be_garbage = true, .memory = {std::as_writable_bytes(data)}};
    for (int peer = 0; peer < size(); ++peer) {
      exchange.sends.push_back({peer, bytes_in(data, parts[peer])});
      exchange.receives.push_back({peer, std::as_writable_bytes(std::span((*terms)[peer]))});
    }
    exchange.finish = [own, terms] {
      std::ranges::fill(own, 0.0F);
      for (const std::vector<float>& term : *terms) add_into(own, term);
    };
    queue(std::move(exchange));
  }

  void all_gather(std::span<float> data, std::vector<Range> parts) override {
    Exchange exchange{.may_be_garbage = true, .memory = {std::as_writable_bytes(data)}};
    for (int peer = 0; peer < size(); ++peer) {
      exchange.sends.push_back({peer, bytes_in(data, parts[rank()])});
      exchange.receives.push_back({peer, bytes_in(data, parts[peer])});
    }
    queue(std::move(exchange));
  }

  void all_to_all(std::vector<Transfer> sends, std::vector<Transfer> receives) override {
    Exchange exchange{.may_be_garbage = true};
    for (const auto& [peer, data] : sends) exchange.sends.push_back({peer, std::as_writable_bytes(data)});
    for (const auto& [peer, data] : receives) {
      exchange.receives.push_back({peer, exchange.memory.emplace_back(std::as_writable_bytes(data))});
    }
    queue(std::move(exchange));
  }

  void broadcast(std::span<std::byte> data, int root) override {
    Exchange exchange{.receives = {{root, data}}, .memory = {data}};
    for (int peer = 0; peer < size() && rank() == root; ++peer) exchange.sends.push_back({peer, data});
    queue(std::move(exchange));
  }

  void add(std::span<float> into, std::span<const float> from) override {
    queue({.finish = [=] { add_into(into, from); }});
  }

  void copy(std::span<float> into, std::span<const float> from) override {
    queue({.finish = [=] { std::ranges::copy(from, into.begin()); }});
  }

  std::span<float> scratch(std::size_t floats) override {
    if (scratch_.empty() || scratch_.back().size() < floats) scratch_.emplace_back(floats);
    return scratch_.back();
  }

  void then(Completion completion) override { queue({.completion = std::move(completion)}); }

  void abort(std::function<void()> stopped) override {
    std::vector<std::span<std::byte>> unfinished;
    for (const Exchange& exchange : exchanges_) {
      unfinished.insert(unfinished.end(), exchange.memory.begin(), exchange.memory.end());
    }
    fail({"aborted"});
    hang_up();
    soon(schedule().one_in(4) ? schedule().up_to(100ms) : 0ms, [unfinished, stopped = std::move(stopped)] {
      for (const auto memory : unfinished) std::ranges::fill(memory, garbage);
      stopped();
    });
  }

 private:
  static constexpr std::byte garbage{0x3f};  ///< Makes floats of 0.75, which nothing would take for an error.

  struct Piece {
    int peer = 0;
    std::span<std::byte> bytes;
  };

  struct Exchange {
    std::vector<Piece> sends;
    std::deque<Piece> receives;
    bool may_be_garbage = false;
    std::vector<std::span<std::byte>> memory;  ///< What an abort leaves garbage in.
    std::function<void()> finish;
    Completion completion;
  };

  Schedule& schedule() const { return process_.world().schedule(); }
  Inbox& inbox(int peer) const { return (*seats_)[rank()].from[peer]; }

  /// In a large group, all talking to all would take the simulator too long.
  bool is_large() const { return size() > 8; }

  std::vector<int> neighbours() const {
    std::vector<int> peers;
    for (int peer = 0; peer < size() && !is_large(); ++peer) {
      if (peer != rank()) peers.push_back(peer);
    }
    if (!is_large()) return peers;
    peers = children();
    if (rank() > 0) peers.push_back(parent());
    return peers;
  }

  int parent() const { return (rank() - 1) / 2; }

  std::vector<int> children() const {
    std::vector ranks{(2 * rank()) + 1, (2 * rank()) + 2};
    std::erase_if(ranks, [&](int child) { return child >= size(); });
    return ranks;
  }

  void sum_along_tree(std::span<float> data) {
    const auto bytes = std::as_writable_bytes(data);
    Exchange down{.memory = {bytes}};
    for (const int child : children()) {
      const auto term = std::make_shared<std::vector<float>>(data.size());
      queue(
          {.receives = {{child, std::as_writable_bytes(std::span(*term))}}, .finish = [=] { add_into(data, *term); }});
      down.sends.push_back({child, bytes});
    }
    if (rank() > 0) queue({.sends = {{parent(), bytes}}, .receives = {{parent(), bytes}}});
    queue(std::move(down));
  }

  void soon(Duration delay, std::function<void()> work) {
    process_.after(delay, [seats = seats_, rank = rank(), work = std::move(work)] {
      if ((*seats)[rank].member != nullptr) work();
    });
  }

  void queue(Exchange exchange) {
    exchanges_.push_back(std::move(exchange));
    wake();
  }

  void wake() {
    if (std::exchange(awake_, true)) return;
    soon(schedule().jitter(20us), [this] {
      awake_ = false;
      while (!exchanges_.empty() && (failure_ || advance(exchanges_.front()))) {
        if (exchanges_.front().completion) exchanges_.front().completion(failure_);
        exchanges_.pop_front();
      }
    });
  }

  /// Says whether the exchange is done.
  bool advance(Exchange& exchange) {
    for (const auto& [peer, bytes] : std::exchange(exchange.sends, {}))
      post(rank(), peer, Bytes(bytes.begin(), bytes.end()));
    for (; !exchange.receives.empty(); exchange.receives.pop_front()) {
      const auto& [peer, bytes] = exchange.receives.front();
      auto& [messages, closed] = inbox(peer);
      if (!messages.empty()) {
        detail::ensure(messages.front().size() == bytes.size(), "all ranks queue the same operations");
        std::ranges::copy(messages.front(), bytes.begin());
        messages.pop_front();
      } else if (!closed) {
        return false;
      } else if (exchange.may_be_garbage && gullible_) {
        std::ranges::fill(bytes, garbage);
      } else {
        fail({fmt::format("rank {} closed its link", peer), peer});
        return false;
      }
    }
    if (exchange.finish) exchange.finish();
    return true;
  }

  /// Nothing closes the link.
  void post(int from, int peer, std::optional<Bytes> message) {
    Seat& sender = (*seats_)[from];
    Seat& receiver = (*seats_)[peer];
    if (receiver.host.empty()) return receiver.early.push_back({from, std::move(message)});
    std::shared_ptr<Channel>& channel = sender.to[peer];
    if (!channel) channel = std::make_shared<Channel>(process_.world(), sender.host, receiver.host);
    channel->carry([seats = seats_, from, peer, message = std::move(message)]() mutable {
      Seat& seat = (*seats)[peer];
      seat.from[from].closed = !message;
      if (message) seat.from[from].messages.push_back(std::move(*message));
      if (seat.member != nullptr) seat.member->wake();
    });
  }

  void hang_up() {
    if (std::exchange(hung_up_, true)) return;
    for (const int peer : neighbours()) post(rank(), peer, std::nullopt);
  }

  void fail(Failure failure) {
    if (!failure_) failure_ = std::move(failure);
    wake();
  }

  std::optional<int> first_silent_peer() const {
    const std::deque<Piece>& awaited = exchanges_.front().receives;
    return awaited.empty() ? std::nullopt : std::optional(awaited.front().peer);
  }

  Process& process_;
  collective::Group group_;
  std::shared_ptr<std::vector<Seat>> seats_;
  std::deque<Exchange> exchanges_;
  std::deque<std::vector<float>> scratch_;
  std::optional<Failure> failure_;
  bool gullible_ = schedule().one_in(2);  ///< It takes a closed link for one that has delivered.
  bool formed_ = false;
  bool awake_ = false;
  bool hung_up_ = false;
};

class Fabric::Port final : public collective::Transport {
 public:
  Port(Fabric& fabric, Process& process) : fabric_(fabric), process_(process) {}

  std::string address() const override { return process_.host(); }
  std::string open_rendezvous() override { return process_.secret(); }

  std::unique_ptr<collective::Communicator> connect(collective::Group group) override {
    detail::ensure(!group.rendezvous.empty(), "rank 0 has opened a rendezvous");
    auto seats = fabric_.groups_[group.ticket].lock();
    if (!seats) fabric_.groups_[group.ticket] = seats = std::make_shared<std::vector<Seat>>(group.size);
    return std::make_unique<Member>(process_, std::move(group), std::move(seats));
  }

 private:
  Fabric& fabric_;
  Process& process_;
};

std::unique_ptr<collective::Transport> Fabric::make_transport(Process& process) {
  return std::make_unique<Port>(*this, process);
}

}  // namespace troupe::actors::simulated
