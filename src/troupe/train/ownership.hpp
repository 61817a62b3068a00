#pragma once

#include "troupe/train/replica.hpp"

namespace troupe {

/// What the strategies `sharded` and `central` need of a replica: that it keeps the optimizer's state for one slice of
/// the trained parameters. A slice is a range of the gradient buffer that lies within `Replica::trained_size` and ends
/// at cuts. `Replica::update` then takes that slice, and what lies behind all slices; `Replica::restore` takes what it
/// needs of a whole state; and `Replica::snapshot` is only for the owner of everything.
class Ownership {
 public:
  virtual ~Ownership() = default;

  /// Drops the optimizer's state, and makes a fresh one for this slice, which may be empty.
  virtual void own(Range slice) = 0;

  /// Sums the squares of the slice of buffer 0, into floats on the device that are then to be added over all workers.
  virtual std::span<float> square_slice() = 0;

  /// As `Replica::measure`, with the norm from those floats.
  virtual void measure_from_squares(Step step) = 0;

  /// Copies the slice's parameters to the same places of buffer 0.
  virtual void publish() = 0;

  /// Takes the parameters outside the slice from buffer 0.
  virtual void adopt() = 0;

  /// A copy of the slice's part of the state, in a form of the replica's own.
  virtual NamedTensors shard() = 0;

  /// The whole state, from the shards of slices that cover the trained parameters, in any order.
  virtual ReplicaState assemble(std::span<const NamedTensors> shards) const = 0;
};

}  // namespace troupe
