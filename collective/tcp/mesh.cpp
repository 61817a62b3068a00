#include "collective/tcp/mesh.hpp"

#include <fmt/format.h>

#include <asio/executor_work_guard.hpp>
#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <deque>
#include <map>
#include <thread>

#include "collective/tcp/frames.hpp"
#include "collective/tcp/sum.hpp"

namespace troupe::collective::tcp {
namespace {

using Action = Message::Action;
using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

/// One direction of a link.
struct Lane {
  std::deque<std::size_t> due;  ///< Numbers of messages.
  bool busy = false;            ///< With the first of them.
  FrameHead head{};
  std::array<std::byte, word_bytes> padding{};

  std::array<asio::mutable_buffer, 3> frame(std::span<std::byte> data) {
    return {asio::buffer(head), asio::buffer(data.data(), data.size()),
            asio::buffer(padding, -data.size() % word_bytes)};
  }
};

struct Link {
  Link(asio::io_context& io, int rank) : peer(rank), socket(io) {}

  int peer;
  Socket socket;
  Lane out;
  Lane in;
  FrameHead due_head{};
  std::vector<float> addend;  ///< What is to be added lands here; all else goes straight to its place.
  bool addend_arrived = false;
};

class AsioMesh final : public Mesh {
 public:
  AsioMesh(Switchboard& switchboard, const Group& group) : addresses_(group.addresses) {
    const auto linked = [this](int peer, detail::Descriptor socket) {
      asio::post(io_, [this, peer, socket = std::move(socket)]() mutable { attach(peer, std::move(socket)); });
    };
    const auto failed = [this](Failure failure) { post([this, failure = std::move(failure)] { fail(failure); }); };
    line_ = switchboard.open(group, {linked, failed});
    thread_ = std::thread([this] { io_.run(); });
  }

  void post(std::function<void()> task) override { asio::post(io_, std::move(task)); }

  void run(Schedule schedule, std::optional<std::chrono::milliseconds> deadline,
           Communicator::Completion done) override {
    schedule_ = std::move(schedule);
    done_ = std::move(done);
    unfinished_ = schedule_.messages.size();
    if (unfinished_ == 0 || failure_) return post([this] { report(); });
    progress_.assign(unfinished_, {});
    for (std::size_t number = 0; const Message& message : schedule_.messages) {
      if (message.after) progress_[*message.after].next_peer = message.peer;
      Link& link = link_to(message.peer);
      (message.action == Action::send ? link.out : link.in).due.push_back(number++);
    }
    if (deadline) watch(*deadline);
    for (auto& [peer, link] : links_) pump(link);
  }

  void close() override {
    stopped_ = true;
    done_ = nullptr;
    line_.reset();
    deadline_.cancel();
    std::error_code ignored;
    for (auto& [peer, link] : links_) std::ignore = link.socket.close(ignored);
  }

  void join() override {
    work_.reset();
    thread_.join();
  }

 private:
  struct Progress {
    bool done = false;
    std::optional<int> next_peer;  ///< That of the message that waits for this one.
  };

  Link& link_to(int peer) {
    const auto [entry, is_new] = links_.try_emplace(peer, io_, peer);
    if (is_new) line_->request(peer);
    return entry->second;
  }

  void attach(int peer, detail::Descriptor socket) {
    if (stopped_) return;
    Link& link = links_.try_emplace(peer, io_, peer).first->second;
    if (link.socket.is_open()) return;
    std::error_code fault;
    std::ignore = link.socket.assign({AF_UNSPEC, IPPROTO_TCP}, socket.number(), fault);
    if (fault) return broke(link, fault);
    socket.release();
    pump(link);
  }

  void watch(std::chrono::milliseconds deadline) {
    deadline_.expires_after(deadline);
    deadline_.async_wait([this, deadline, watched = reports_](std::error_code) {
      if (reports_ != watched) return;
      const auto absent = std::ranges::find_if(links_, [](auto& entry) { return !entry.second.socket.is_open(); });
      if (absent == links_.end()) return fail({fmt::format("the group did not form within {} ms", deadline.count())});
      fail({fmt::format("{} did not answer within {} ms", name(absent->second), deadline.count()), absent->first});
    });
  }

  bool may_touch(const Message& message) const { return !message.after || progress_[*message.after].done; }

  /// Starts whatever the link can do next.
  void pump(Link& link) {
    if (stopped_ || !link.socket.is_open()) return;
    if (!link.out.busy && !link.out.due.empty()) {
      if (const Message& message = schedule_.messages[link.out.due.front()]; may_touch(message)) send(link, message);
    }
    if (link.in.due.empty()) return;
    const Message& message = schedule_.messages[link.in.due.front()];
    if (!link.in.busy) {
      // An addend is taken in at once: two ranks that both send first would otherwise depend on the kernel's buffers.
      if (message.action == Action::receive_and_add || may_touch(message)) receive(link, message);
    } else if (link.addend_arrived && may_touch(message)) {
      link.addend_arrived = false;
      add_floats({reinterpret_cast<float*>(message.data.data()), message.data.size() / sizeof(float)}, link.addend);
      finish(link, link.in);
    }
  }

  /// How much one system call may move; none ends a transfer.
  std::size_t allowance(std::error_code fault) const { return fault || stopped_ ? 0 : 2 * largest_message; }

  void send(Link& link, const Message& message) {
    link.out.busy = true;
    link.out.head = frame_head(schedule_.operation, message);
    asio::async_write(
        link.socket, link.out.frame(message.data),
        [this](std::error_code fault, std::size_t) { return allowance(fault); },
        [this, &link](std::error_code fault, std::size_t) { fault ? broke(link, fault) : finish(link, link.out); });
  }

  void receive(Link& link, const Message& message) {
    link.in.busy = true;
    link.due_head = frame_head(schedule_.operation, message);
    const bool adds = message.action == Action::receive_and_add;
    if (adds) link.addend.resize(std::max(link.addend.size(), message.data.size() / sizeof(float)));
    const auto place = adds ? std::as_writable_bytes(std::span(link.addend)).first(message.data.size()) : message.data;
    const auto is_wrong = [&link](std::size_t got) {
      return got >= sizeof(FrameHead) && link.in.head != link.due_head;
    };
    asio::async_read(
        link.socket, link.in.frame(place),
        [this, is_wrong](std::error_code fault, std::size_t got) { return is_wrong(got) ? 0 : allowance(fault); },
        [this, &link, adds, is_wrong](std::error_code fault, std::size_t got) {
          if (is_wrong(got)) return disagree(link);
          if (fault) return broke(link, fault);
          link.addend_arrived = adds;
          adds ? pump(link) : finish(link, link.in);
        });
  }

  void finish(Link& link, Lane& lane) {
    if (stopped_) return;
    Progress& progress = progress_[lane.due.front()];
    progress.done = true;
    lane.due.pop_front();
    lane.busy = false;
    if (--unfinished_ == 0) return report();
    if (progress.next_peer) pump(links_.at(*progress.next_peer));
    pump(link);
  }

  std::string name(const Link& link) const { return fmt::format("rank {} at {}", link.peer, addresses_[link.peer]); }

  void broke(const Link& link, std::error_code fault) {
    const std::string cause = fault == asio::error::eof ? "it was closed at that end" : fault.message();
    fail({fmt::format("the link to {} broke: {}", name(link), cause), link.peer});
  }

  void disagree(const Link& link) {
    fail({fmt::format("{} sent {} where {} was due", name(link), describe(link.in.head), describe(link.due_head)),
          link.peer});
  }

  void fail(const Failure& failure) {
    if (std::exchange(stopped_, true)) return;
    std::error_code ignored;
    for (auto& [peer, link] : links_) std::ignore = link.socket.cancel(ignored);
    failure_ = failure;
    report();
  }

  void report() {
    ++reports_;
    deadline_.cancel();
    if (done_) std::exchange(done_, nullptr)(failure_);
  }

  asio::io_context io_{1};
  asio::executor_work_guard<asio::io_context::executor_type> work_{io_.get_executor()};
  asio::steady_timer deadline_{io_};
  std::vector<std::string> addresses_;
  std::map<int, Link> links_;
  std::unique_ptr<Switchboard::Line> line_;
  bool stopped_ = false;
  std::optional<Failure> failure_;  ///< Kept, since a link that a peer makes may fail between schedules.
  std::uint64_t reports_ = 0;

  Schedule schedule_;
  std::vector<Progress> progress_;
  std::size_t unfinished_ = 0;
  Communicator::Completion done_;

  std::thread thread_;
};

}  // namespace

std::unique_ptr<Mesh> make_mesh(Switchboard& switchboard, const Group& group) {
  return std::make_unique<AsioMesh>(switchboard, group);
}

}  // namespace troupe::collective::tcp
