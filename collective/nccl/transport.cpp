#include "collective/nccl/transport.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "collective/nccl/session.hpp"
#include "collective/nccl/sum.hpp"
#include "collective/parts.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/error.hpp"

namespace troupe::collective::nccl {
namespace {

/// The size of the parts, if they are equal and follow one another, as NCCL's own scatter and gather need them.
std::optional<std::size_t> common_size(std::span<const Range> parts) {
  const std::int64_t size = parts[0].size();
  for (std::int64_t begin = parts[0].begin; const Range part : parts) {
    if (size == 0 || part != Range{begin, begin + size}) return {};
    begin += size;
  }
  return size;
}

template <class T>
constexpr ncclDataType_t type_of = std::is_same_v<T, float> ? ncclFloat32 : ncclBfloat16;

std::uint64_t checksum(std::uint64_t seed, std::span<const std::byte> bytes) {
  return seed ^ std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(int device, Reaper& reaper, Group group) : group_(std::move(group)), session_(device, reaper) {
    enqueue([this] { session_.join(group_); });
    thread_ = std::jthread([this](const std::stop_token& closing) { serve(closing); });
  }

  ~NcclCommunicator() override {
    abort([] {});
  }

  int rank() const override { return group_.rank; }
  int size() const override { return group_.size; }

  void await(Fence fence) override {
    if (fence.event == nullptr) return;
    enqueue([this, fence] { check(cudaStreamWaitEvent(stream(), static_cast<cudaEvent_t>(fence.event))); });
  }

  void all_reduce(std::span<float> data) override {
    if (!data.empty()) enqueue([this, data] { launch_all_reduce(data); });
  }

  void all_reduce_rounded(std::span<float> data) override {
    if (data.empty() || size() == 1) return;
    enqueue([this, data] {
      const auto wire = narrowed(data);
      launch_all_reduce(wire);
      check(widen_floats(data, wire, stream()));
    });
  }

  void reduce_scatter(std::span<float> data, std::vector<Range> parts) override {
    check_parts(*this, data, parts);
    enqueue([this, data, parts = std::move(parts)] { launch_reduce_scatter(data, parts); });
  }

  void reduce_scatter_rounded(std::span<float> data, std::vector<Range> parts) override {
    check_parts(*this, data, parts);
    if (size() == 1) return;
    enqueue([this, data, parts = std::move(parts)] {
      const auto wire = narrowed(data);
      launch_reduce_scatter(wire, parts);
      check(widen_floats(part_of(data, parts[rank()]), part_of(wire, parts[rank()]), stream()));
    });
  }

  void all_gather(std::span<float> data, std::vector<Range> parts) override {
    check_parts(*this, data, parts);
    enqueue_calls([this, data, parts = std::move(parts)](ncclComm_t peers, cudaStream_t queue) {
      if (const auto count = common_size(parts)) {
        return check(
            ncclAllGather(&data[parts[rank()].begin], &data[parts[0].begin], *count, ncclFloat32, peers, queue));
      }
      for (int owner = 0; owner < size(); ++owner) {
        const std::span<float> part = part_of(data, parts[owner]);
        if (part.empty()) continue;
        check(ncclBroadcast(part.data(), part.data(), part.size(), ncclFloat32, owner, peers, queue));
      }
    });
  }

  void all_to_all(std::vector<Transfer> sends, std::vector<Transfer> receives) override {
    settle_local_transfers(*this, sends, receives);
    enqueue_calls([sends = std::move(sends), receives = std::move(receives)](ncclComm_t peers, cudaStream_t queue) {
      for (const auto& [peer, data] : sends) check(ncclSend(data.data(), data.size(), ncclFloat32, peer, peers, queue));
      for (const auto& [peer, data] : receives)
        check(ncclRecv(data.data(), data.size(), ncclFloat32, peer, peers, queue));
    });
  }

  void broadcast(std::span<std::byte> data, int root) override {
    check_rank(*this, root);
    for (std::size_t done = 0; done < data.size() && size() > 1; done += staging_bytes) {
      const auto piece = data.subspan(done, std::min(staging_bytes, data.size() - done));
      enqueue([this, piece, root] { broadcast_piece(piece, root); });
    }
  }

  void add(std::span<float> into, std::span<const float> from) override {
    detail::ensure(into.size() == from.size(), "both sides of a local step have one size");
    enqueue([this, into, from] { check(add_floats(into, from, stream())); });
  }

  void copy(std::span<float> into, std::span<const float> from) override {
    detail::ensure(into.size() == from.size(), "both sides of a local step have one size");
    if (into.empty() || into.data() == from.data()) return;
    enqueue([this, into, from] {
      check(cudaMemcpyAsync(into.data(), from.data(), into.size_bytes(), cudaMemcpyDeviceToDevice, stream()));
    });
  }

  std::span<float> scratch(std::size_t floats) override {
    const std::scoped_lock lock(scratch_mutex_);
    return at_least(floats, scratch_);
  }

  void then(Completion completion) override {
    enqueue([this] { session_.drain(); }, std::move(completion));
  }

  void abort(std::function<void()> stopped) override {
    session_.interrupt();
    enqueue([] {}, [stopped = std::move(stopped)](const auto&) { stopped(); });
  }

 private:
  static constexpr std::size_t staging_bytes = 32 << 20;

  struct Task {
    std::function<void()> work;  ///< Left out after a failure.
    Completion completion;
  };

  cudaStream_t stream() const { return session_.stream().handle(); }

  /// The first elements of `memory`, which is replaced if it has too few.
  template <class T>
  std::span<T> at_least(std::size_t count, std::span<T>& memory) {
    if (count > memory.size()) {
      const std::size_t size = std::max(count, memory.size() * 3 / 2);
      memory = {static_cast<T*>(session_.stream().allocate(size * sizeof(T))), size};
    }
    return memory.first(count);
  }

  void enqueue(std::function<void()> work, Completion completion = nullptr) {
    const std::scoped_lock lock(mutex_);
    queue_.push_back({std::move(work), std::move(completion)});
    wake_.notify_one();
  }

  void enqueue_calls(std::function<void(ncclComm_t, cudaStream_t)> calls) {
    enqueue([this, calls = std::move(calls)] { session_.launch(calls); });
  }

  // What follows runs on the communicator's thread.

  /// Until the communicator is being destroyed and its queue is empty.
  void serve(const std::stop_token& closing) {
    std::optional<Failure> failure;
    while (const std::optional<Task> task = next_task(closing)) {
      if (!failure) failure = attempt(task->work);
      if (task->completion) task->completion(failure);
    }
  }

  std::optional<Task> next_task(const std::stop_token& closing) {
    std::unique_lock lock(mutex_);
    if (!wake_.wait(lock, closing, [this] { return !queue_.empty(); })) return {};
    Task task = std::move(queue_.front());
    queue_.pop_front();
    return task;
  }

  std::optional<Failure> attempt(const std::function<void()>& work) try {
    session_.make_room();
    work();
    return {};
  } catch (const std::exception& error) {
    session_.stop();
    return Failure{error.what()};
  }

  std::span<std::uint16_t> narrowed(std::span<const float> data) {
    const auto wire = at_least(data.size(), wire_);
    check(narrow_floats(wire, data, stream()));
    return wire;
  }

  template <class T>
  void launch_all_reduce(std::span<T> data) {
    session_.launch([&](ncclComm_t peers, cudaStream_t queue) {
      check(ncclAllReduce(data.data(), data.data(), data.size(), type_of<T>, ncclSum, peers, queue));
    });
  }

  template <class T>
  void launch_reduce_scatter(std::span<T> data, std::span<const Range> parts) {
    session_.launch([&](ncclComm_t peers, cudaStream_t queue) {
      if (const auto count = common_size(parts)) {
        return check(ncclReduceScatter(&data[parts[0].begin], &data[parts[rank()].begin], *count, type_of<T>, ncclSum,
                                       peers, queue));
      }
      for (int owner = 0; owner < size(); ++owner) {
        const std::span<T> part = part_of(data, parts[owner]);
        if (part.empty()) continue;
        check(ncclReduce(part.data(), part.data(), part.size(), type_of<T>, ncclSum, owner, peers, queue));
      }
    });
  }

  /// A copy to or from ordinary memory waits for the stream and cannot be interrupted, so the stream is drained first.
  /// A root that is aborted may still let its peers finish, with whatever lay in NCCL's buffers: hence the checksum.
  void broadcast_piece(std::span<std::byte> piece, int root) {
    std::uint64_t claimed = checksum_seed_ = detail::derive(checksum_seed_, piece.size());
    if (staging_ == nullptr)
      staging_ = static_cast<std::byte*>(session_.stream().allocate(staging_bytes + sizeof claimed));
    if (rank() == root) {
      claimed = checksum(checksum_seed_, piece);
      session_.drain();
      check(cudaMemcpyAsync(staging_, piece.data(), piece.size(), cudaMemcpyHostToDevice, stream()));
      check(cudaMemcpyAsync(staging_ + piece.size(), &claimed, sizeof claimed, cudaMemcpyHostToDevice, stream()));
    }
    session_.launch([&](ncclComm_t peers, cudaStream_t queue) {
      check(ncclBroadcast(staging_, staging_, piece.size() + sizeof claimed, ncclUint8, root, peers, queue));
    });
    if (rank() == root) return;
    session_.drain();
    check(cudaMemcpyAsync(piece.data(), staging_, piece.size(), cudaMemcpyDeviceToHost, stream()));
    check(cudaMemcpyAsync(&claimed, staging_ + piece.size(), sizeof claimed, cudaMemcpyDeviceToHost, stream()));
    session_.drain();
    if (claimed != checksum(checksum_seed_, piece)) throw Error("a broadcast was broken off at its source");
  }

  Group group_;
  Session session_;
  std::byte* staging_ = nullptr;
  std::span<std::uint16_t> wire_;                                   ///< Floats as bf16.
  std::uint64_t checksum_seed_ = detail::derive(0, group_.ticket);  ///< New for each piece, so that no old one passes.
  std::mutex scratch_mutex_;
  std::span<float> scratch_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Task> queue_;
  std::jthread thread_;  ///< Last, so that it ends before the rest goes.
};

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const TransportOptions& options)
      : device_(options.device.index),
        host_(options.advertised_host.empty() ? options.local_host : options.advertised_host) {
    check(cudaSetDevice(device_));
    check(load_kernels());
  }

  /// Only for people to read: NCCL's ranks find one another at the rendezvous.
  std::string address() const override { return host_; }

  std::string open_rendezvous() override {
    check(cudaSetDevice(device_));
    return new_rendezvous();
  }

  std::unique_ptr<Communicator> connect(Group group) override {
    check_group(group);
    return std::make_unique<NcclCommunicator>(device_, reaper_, std::move(group));
  }

 private:
  int device_;
  std::string host_;
  Reaper reaper_;
};

}  // namespace
}  // namespace troupe::collective::nccl

void troupe_make_nccl_transport(const troupe::collective::TransportOptions& options,
                                std::unique_ptr<troupe::collective::Transport>& transport) {
  transport = std::make_unique<troupe::collective::nccl::NcclTransport>(options);
}
