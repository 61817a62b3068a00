#pragma once

#include "troupe/core/detail/thread_pool.hpp"
#include "troupe/train/detail/frozen_memory.hpp"
#include "troupe/train/detail/host_state.hpp"
#include "troupe/train/detail/shard_memory.hpp"
#include "troupe/train/ownership.hpp"

namespace troupe::detail {

/// Between a replica's memory and its tensors under PyTorch's names and in its layouts.
class StatePieces {
 public:
  /// Up to `threads` copy at once.
  StatePieces(Executor& executor, const Tracer& tracer, ShardMemory& shards, HostState& on_host, int threads);

  /// As in Ownership.
  std::span<const StateTensor> tensors() const { return tensors_; }
  std::vector<Piece> pieces(int shard) const;
  void read(std::span<const HostPiece> pieces);
  void write(std::span<const HostPiece> pieces);
  void initialize(std::span<const int> shards, const std::function<void()>& progress);

  /// Gives the frozen parameters their values, a tensor at a time.
  void load_frozen() { frozen().load(layout()); }

  /// Of a replica that holds all shards. These have the frozen parameters too.
  ReplicaState snapshot();
  void restore(const ReplicaState& state);

 private:
  /// Where a tensor is kept: an entry's values, one of its moments or its average; the host's state; or else the count
  /// of updates.
  struct Source {
    const Layout::Entry* entry = nullptr;
    std::optional<std::int64_t> column;
    bool on_host = false;
    bool average = false;
  };

  const Layout& layout() const { return tracer_.layout(); }
  TensorType type_of(const Layout::Entry& entry) const;
  void add(StateTensor tensor, Source source);
  std::byte* address(const Piece& piece) const;
  FrozenMemory frozen() const { return {executor_, tracer_.device(), tracer_.seed()}; }
  void initialize(const Layout::Entry& entry, std::span<const int> shards);
  std::vector<HostPiece> all_pieces_of(ReplicaState& state) const;
  void in_parallel(std::span<const HostPiece> pieces, const std::function<void(const HostPiece&)>& copy);

  Executor& executor_;
  const Tracer& tracer_;
  ShardMemory& shards_;
  HostState& on_host_;
  int threads_;
  std::optional<ThreadPool> pool_;
  std::vector<StateTensor> tensors_;
  std::vector<Source> sources_;  ///< Of each.
};

}  // namespace troupe::detail
