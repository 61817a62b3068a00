#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/device.hpp"
#include "troupe/core/fence.hpp"
#include "troupe/core/range.hpp"

namespace troupe::collective {

/// Why a communicator stopped working.
struct Failure {
  std::string cause;
  std::optional<int> peer;  ///< The rank at the other end of the link that failed, where that is known.
};

/// One worker's end of a fixed group of workers: a queue of operations on its device's memory.
///
/// - No call blocks, and any thread may make one. Operations run in the order in which they were queued, and every rank
///   must queue the same collectives in the same order.
/// - Spans of floats lie in the device's memory. All spans must stay valid until a later `then` or `abort` reports.
/// - After a failure nothing more runs, the memory of unfinished operations holds garbage, and every `then` reports it.
///   Other ranks may notice nothing and wait until they are aborted, or even finish with garbage: hence the vote.
/// - Completions run on the communicator's own thread, so they only pass a message on.
/// - An operation has no deadline of its own, since a peer may be slow for a good reason: the learner watches the step.
class Communicator {
 public:
  using Completion = std::function<void(const std::optional<Failure>&)>;

  struct Transfer {
    int peer = 0;
    std::span<float> data;
  };

  /// Aborts, if that has not been done, and waits for it.
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Holds back what follows until the replica's device has reached the fence.
  virtual void await(Fence fence) = 0;

  /// Every rank ends with the same bytes: the sum over all ranks.
  virtual void all_reduce(std::span<float> data) = 0;

  /// Rank r ends with the sum over all ranks in `parts[r]` of `data`, and with garbage in the rest.
  virtual void reduce_scatter(std::span<float> data, std::vector<Range> parts) = 0;

  /// As the two above, but terms and sums may be rounded to bf16 on their way, which halves the traffic.
  virtual void all_reduce_rounded(std::span<float> data) { all_reduce(data); }
  virtual void reduce_scatter_rounded(std::span<float> data, std::vector<Range> parts) {
    reduce_scatter(data, std::move(parts));
  }

  /// Every rank ends with rank r's values in `parts[r]` of `data`.
  virtual void all_gather(std::span<float> data, std::vector<Range> parts) = 0;

  /// Sends and receives parts of any sizes at once. Between two ranks they pair up in the order given.
  virtual void all_to_all(std::vector<Transfer> sends, std::vector<Transfer> receives) = 0;

  /// Every rank ends with the root's bytes. These lie in the host's memory, and all ranks know how many there are.
  virtual void broadcast(std::span<std::byte> data, int root) = 0;

  /// Local steps, for reductions that are put together from the operations above. The two sides do not overlap.
  virtual void add(std::span<float> into, std::span<const float> from) = 0;
  virtual void copy(std::span<float> into, std::span<const float> from) = 0;

  /// Device memory of at least this many floats, valid as long as the communicator. Later calls may return the same.
  virtual std::span<float> scratch(std::size_t floats) = 0;

  /// Calls back once the group has formed and all that was queued is done, or has failed.
  virtual void then(Completion completion) = 0;

  /// Fails all that is unfinished, at once, and calls back when no memory of the caller's will be touched again.
  virtual void abort(std::function<void()> stopped) = 0;
};

/// The one peer whose address a rank above 0 must be told. These form a tree, along which ranks learn all the others.
constexpr int parent_of(int rank) { return rank & (rank - 1); }

/// Who is in a communicator. All ranks are given the same, but for `rank` and `parent`.
struct Group {
  int rank = 0;
  int size = 1;
  std::string parent;                  ///< The `Transport::address` of `parent_of(rank)`; empty for rank 0.
  std::string rendezvous;              ///< Rank 0's `Transport::open_rendezvous`.
  std::string ticket;                  ///< A fresh secret, from which the key of the TCP links comes.
  std::chrono::milliseconds deadline;  ///< For the group to form.
};

/// A worker's way to its peers, which makes one communicator after another and outlives them.
class Transport {
 public:
  virtual ~Transport() = default;

  /// What peers need to reach this worker.
  virtual std::string address() const = 0;

  /// Called by rank 0 alone; what it returns is text, and serves one group of two or more.
  virtual std::string open_rendezvous() = 0;

  /// Returns at once; the group forms in the background, and `then` tells how that went.
  virtual std::unique_ptr<Communicator> connect(Group group) = 0;
};

struct TransportOptions {
  Device device;
  std::string local_host;       ///< The IP address to listen on: that of the link to the coordinator.
  std::string advertised_host;  ///< The address or name by which peers reach it; empty for `local_host`.
  bool shares_gpu = false;      ///< Another worker uses the same GPU, which NCCL allows only among different hosts.
};

/// For a CPU, Cap'n Proto frames through shared memory and TLS, unless TROUPE_SHARED_MEMORY or TROUPE_ENCRYPTION is
/// off. For a GPU, NCCL, for which it sets environment variables: so call it before other threads read any.
std::unique_ptr<Transport> make_transport(const TransportOptions& options);

}  // namespace troupe::collective
