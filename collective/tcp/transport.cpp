#include "collective/tcp/transport.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <variant>

#include "collective/parts.hpp"
#include "collective/tcp/forming.hpp"
#include "collective/tcp/mesh.hpp"
#include "collective/tcp/payload.hpp"
#include "troupe/core/error.hpp"

namespace troupe::collective::tcp {
namespace {

class TcpCommunicator final : public Communicator {
 public:
  TcpCommunicator(Connector& connector, const Group& group, bool shares_memory)
      : rank_(group.rank), forming_(group, connector.address(), shares_memory), mesh_(connector, group) {
    for (int stage = 0; stage < Forming::stages; ++stage) enqueue_plan([this, stage] { return forming_.plan(stage); });
    enqueue(Completion([this](const std::optional<Failure>& failure) {
      if (failure) return;
      seat_ = forming_.take_seat();
      mesh_.formed(forming_.addresses());
    }));
  }

  ~TcpCommunicator() override {
    abort([] {});
    mesh_.join();
  }

  int rank() const override { return rank_; }
  int size() const override { return forming_.size(); }

  void await(Fence fence) override { detail::ensure(fence.event == nullptr, "a CPU's fences have been reached"); }

  void all_reduce(std::span<float> data) override { enqueue_all_reduce(data, false); }
  void all_reduce_rounded(std::span<float> data) override { enqueue_all_reduce(data, true); }

  void reduce_scatter(std::span<float> data, std::vector<Range> parts) override {
    enqueue_reduce_scatter(data, std::move(parts), false);
  }

  void reduce_scatter_rounded(std::span<float> data, std::vector<Range> parts) override {
    enqueue_reduce_scatter(data, std::move(parts), true);
  }

  void all_gather(std::span<float> data, std::vector<Range> parts) override {
    check_parts(*this, data, parts);
    enqueue_plan([this, data, parts = std::move(parts)] { return plan_all_gather(seat_, data, parts); });
  }

  void all_to_all(std::vector<Transfer> sends, std::vector<Transfer> receives) override {
    settle_local_transfers(*this, sends, receives);
    enqueue_plan(
        [sends = std::move(sends), receives = std::move(receives)] { return plan_all_to_all(sends, receives); });
  }

  void broadcast(std::span<std::byte> data, int root) override {
    check_rank(*this, root);
    enqueue_plan([this, data, root] { return plan_broadcast(seat_, data, root); });
  }

  void add(std::span<float> into, std::span<const float> from) override { enqueue_local_step({into, from, true}); }
  void copy(std::span<float> into, std::span<const float> from) override { enqueue_local_step({into, from, false}); }

  std::span<float> scratch(std::size_t floats) override {
    const std::scoped_lock lock(scratch_mutex_);
    if (scratch_.empty() || floats > scratch_size_) {
      scratch_size_ = std::max(floats, 2 * scratch_size_);
      scratch_.push_back(std::make_unique_for_overwrite<float[]>(scratch_size_));
    }
    return {scratch_.back().get(), floats};
  }

  void then(Completion completion) override { enqueue(std::move(completion)); }

  void abort(std::function<void()> stopped) override {
    mesh_.post([this, stopped = std::move(stopped)] {
      mesh_.close();
      resume(Failure{"the group was broken up"});
      stopped();
    });
  }

 private:
  using Plan = std::function<Schedule()>;  ///< Called in its turn, when the seat is known.
  using Task = std::variant<Plan, LocalStep, Completion>;

  void enqueue_all_reduce(std::span<float> data, bool rounded) {
    enqueue_plan([this, data, rounded] { return plan_all_reduce(seat_, data, rounded); });
  }

  void enqueue_reduce_scatter(std::span<float> data, std::vector<Range> parts, bool rounded) {
    check_parts(*this, data, parts);
    enqueue_plan(
        [this, data, parts = std::move(parts), rounded] { return plan_reduce_scatter(seat_, data, parts, rounded); });
  }

  void enqueue_plan(Plan plan) { enqueue(std::move(plan)); }

  void enqueue_local_step(LocalStep local_step) {
    detail::ensure(local_step.into.size() == local_step.from.size(), "both sides of a local step have one size");
    if (local_step.adds || local_step.into.data() != local_step.from.data()) enqueue(local_step);
  }

  void enqueue(Task task) {
    mesh_.post([this, task = std::move(task)]() mutable {
      queue_.push_back(std::move(task));
      advance();
    });
  }

  // What follows runs on the mesh's thread.

  void advance() {
    while (!busy_ && !queue_.empty()) {
      Task task = std::move(queue_.front());
      queue_.pop_front();
      if (const auto* const completion = std::get_if<Completion>(&task)) (*completion)(failure_);
      if (failure_) continue;
      if (const auto* const plan = std::get_if<Plan>(&task)) start((*plan)());
      if (const auto* const local_step = std::get_if<LocalStep>(&task)) work_on(*local_step);
    }
  }

  void resume(const std::optional<Failure>& outcome) {
    if (!failure_) failure_ = outcome;
    busy_ = false;
    advance();
  }

  void start(Schedule schedule) {
    busy_ = true;
    mesh_.run(std::move(schedule), [this](const std::optional<Failure>& outcome) { resume(outcome); });
  }

  /// A piece at a time, so that an abort gets its turn.
  void work_on(LocalStep local_step) {
    const std::size_t size = std::min<std::size_t>(local_step.into.size(), 1 << 18);
    perform({local_step.into.first(size), local_step.from.first(size), local_step.adds});
    if (size < local_step.into.size())
      queue_.emplace_front(LocalStep{local_step.into.subspan(size), local_step.from.subspan(size), local_step.adds});
    busy_ = true;
    mesh_.post([this] { resume({}); });
  }

  int rank_;
  Forming forming_;
  Seat seat_;
  std::mutex scratch_mutex_;
  std::vector<std::unique_ptr<float[]>> scratch_;
  std::size_t scratch_size_ = 0;
  std::deque<Task> queue_;
  bool busy_ = false;
  std::optional<Failure> failure_;
  Mesh mesh_;
};

class TcpTransport final : public Transport {
 public:
  TcpTransport(const TransportOptions& options, LinkOptions links)
      : connector_(make_connector(options.local_host, options.advertised_host, links)),
        shares_memory_(links.shares_memory) {}

  std::string address() const override { return connector_->address(); }

  /// Peers dial one another, so they need no meeting place.
  std::string open_rendezvous() override { return {}; }

  std::unique_ptr<Communicator> connect(Group group) override {
    check_group(group);
    return std::make_unique<TcpCommunicator>(*connector_, group, shares_memory_);
  }

 private:
  std::unique_ptr<Connector> connector_;
  bool shares_memory_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(const TransportOptions& options, LinkOptions links) {
  return std::make_unique<TcpTransport>(options, links);
}

}  // namespace troupe::collective::tcp
