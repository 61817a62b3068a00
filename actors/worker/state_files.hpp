#pragma once

// Between a worker's shards and the bytes of a checkpoint's two files, a batch of pieces at a time.

#include <array>

#include "actors/worker/events.hpp"
#include "actors/worker/local_state.hpp"

namespace troupe::actors {

/// Copies the order's shards to the host, and hands each batch to the client as soon as it is there. Whoever has the
/// common shard also writes the files' headers.
void upload_shards(const Snapshot& order, LocalState& state, const Deadlines& deadlines, const ToClient& client,
                   const std::function<void()>& progress);

/// Reads a form's `fetched` shards from its checkpoint, of any format, with a few batches in flight. Tensors that the
/// state does not have, as frozen ones, are passed over.
class ShardReader {
 public:
  ShardReader(const Form& form, LocalState& state, const Deadlines& deadlines, ToClient client);

  /// Says whether that was the last. Throws an InputError that names the tensor if the files do not fit the replica.
  bool take(const PieceBatch& batch);

 private:
  enum class Stage : std::uint8_t { lengths, headers, pieces };

  void ask_for_headers(const std::array<std::int64_t, 2>& bytes);
  void plan(const PieceBatch& headers);
  void ask();

  const Form& form_;
  LocalState& state_;
  ToClient client_;
  Stage stage_ = Stage::lengths;
  std::shared_ptr<ReplicaState> whole_;  ///< For a replica without Ownership.
  std::vector<StateTensor> tensors_;
  std::vector<std::pair<Piece, FilePiece>> pieces_;
  std::size_t asked_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace troupe::actors
