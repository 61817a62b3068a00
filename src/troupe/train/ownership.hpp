#pragma once

#include <optional>
#include <string>

#include "troupe/train/replica.hpp"

namespace troupe {

/// One tensor of the state, under PyTorch's name.
struct StateTensor {
  std::string name;
  TensorType type;
  bool of_optimizer = false;
};

/// Some bytes of one of the state's tensors, in PyTorch's layout.
struct Piece {
  static constexpr std::int64_t most_bytes = std::int64_t{16} << 20;

  int tensor = 0;
  Range bytes;
};

/// A piece, with its place in the host's memory.
struct HostPiece {
  Piece piece;
  std::span<std::byte> memory;
};

/// What a replica needs from the owners of some shards, or has for them. Its memory is the device's.
struct Exchange {
  enum class Kind : std::uint8_t { gather_weights, reduce_gradients };

  struct Part {
    int shard = 0;
    Range place;                     ///< In `data`.
    std::span<const float> weights;  ///< To be gathered there, if this replica holds the shard.
    std::int64_t offset = 0;         ///< Of the gradients, within the shard's.
  };

  Kind kind = Kind::gather_weights;
  std::span<float> data;  ///< Weights in bf16 travel two to a float.
  std::vector<Part> parts;
};

/// A replica whose state is cut into shards, which it can take on, give up, and copy in pieces.
///
/// Each shard has a range of the trained parameters, with the optimizer's state for those. One more shard, numbered
/// `common()`, has what every worker updates alike, such as running statistics. Under `allreduce` a new replica holds
/// all shards. Otherwise it holds none, and `Replica::update` takes one shard's range at a time, then the rest.
class Ownership {
 public:
  virtual ~Ownership() = default;

  /// Ranges that cover `Replica::trained_size`. They follow from the job alone.
  virtual std::span<const Range> shards() const = 0;
  int common() const { return static_cast<int>(shards().size()); }

  /// Has memory for a shard, which is zeroed unless the shard is held already. Under `fully_sharded` that includes this
  /// many sums of its gradient.
  virtual void hold(int shard, int sums) = 0;
  virtual void release(int shard) = 0;

  /// Gives held shards the values of step 0, and calls `progress` as it goes.
  virtual void initialize(std::span<const int> shards, const std::function<void()>& progress) = 0;

  /// A held shard's state in the device's memory. Copying it to another replica's copies the shard.
  virtual std::vector<std::span<float>> memory(int shard) = 0;

  /// To be called once a shard's state has been copied or written in.
  virtual void refresh(int shard) = 0;

  /// Equal for equal state, on one kind of device.
  virtual std::uint64_t digest(int shard) = 0;

  /// Has the replica compute with the average of its weights, if it keeps one, or with the latest weights. Says whether
  /// that is a change. Under `allreduce` the replica sees to this itself: it evaluates the one, and trains the other.
  virtual bool use_average(bool /*wanted*/) { return false; }

  // The state as files have it. The pieces of all shards cover each tensor once.

  virtual std::span<const StateTensor> tensors() const = 0;
  virtual std::vector<Piece> pieces(int shard) const = 0;
  virtual void read(std::span<const HostPiece> pieces) = 0;
  virtual void write(std::span<const HostPiece> pieces) = 0;

  // A step, unless the strategy is `allreduce`

  /// Sum number k of a held shard's gradient. `Replica::update` takes sum 0.
  virtual std::span<float> gradient(int shard, int k) = 0;

  /// Sums the squares of these shards' gradients, into floats that are then to be added over all workers.
  virtual std::span<float> square(std::span<const int> shards) = 0;

  /// As `Replica::measure`, with the norm from those floats.
  virtual void measure_from_squares(Step step) = 0;

  /// Under `sharded` and `central`: what brings all weights up to date, which they must be before the replica computes.
  virtual std::vector<Exchange> gather_all() = 0;

  // Under `fully_sharded`, passes take the place of `Replica::accumulate` and `Replica::evaluate`. All passes of one
  // kind ask for the same exchanges in the same order, also those without samples, which only serve the other workers.

  virtual void begin_training(std::optional<MicroBatch> micro_batch) = 0;
  virtual void begin_evaluation(Range samples) = 0;

  struct Pause {
    std::vector<Exchange> exchanges;  ///< To be started, once the device has reached the fence.
    Fence fence;
    int may_remain = 0;  ///< The pass goes on once no more exchanges than this are unfinished.
    bool last = false;
  };

  /// Queues the pass's work up to its next pause.
  virtual Pause resume() = 0;

  struct PassResult {
    Tally tally;                      ///< Of an evaluation.
    bool finite = true;               ///< Whether the micro-batch's loss was.
    std::chrono::nanoseconds busy{};  ///< How long the device has computed.
  };

  /// After the last pause.
  virtual PassResult end_pass() = 0;
};

}  // namespace troupe
