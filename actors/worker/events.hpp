#pragma once

// What the actors of one worker process say to each other.

#include <memory>

#include "actors/messages.hpp"
#include "collective/communicator.hpp"

namespace troupe::actors {

using ToCoordinator = Address<Ready, Halted, Broken, Reduced, Committed, Tallied, Snapped, Account, Faulted>;

// From the GradientAggregator to the DeviceWorker

/// A Halt, with the aggregator's part of the answer.
struct Halting {
  Halt halt;
  std::string address;
  std::string rendezvous;
};

/// No earlier communicator will touch the replica's memory again.
struct Cleared {
  Generation generation;
};

/// A Communicate that `reports` is done, with all before it.
struct Communicated {
  Generation generation;
};

// From the DeviceWorker to the GradientAggregator

/// Queue some operations, to run once the device has reached the fence.
struct Communicate {
  Generation generation;
  std::function<void(collective::Communicator&)> queue;  ///< It is kept, with all that it owns, until they are done.
  Fence fence;
  bool reports = true;
  std::size_t gradient_bytes = 0;
  std::optional<Span> span;  ///< For a trace.
};

// Between the DeviceWorker and the CheckpointClient

/// Pieces of a checkpoint's files, in the host's memory.
struct PieceBatch {
  struct Entry {
    FilePiece place;
    std::span<std::byte> memory;
    std::string tensor;  ///< These two are for a save, which must be finite.
    DType dtype = DType::u8;
  };

  std::vector<Entry> entries;
  std::shared_ptr<void> owner;  ///< Of the memory.
};

/// Begins a transfer, in place of any other. Batches follow.
struct Upload {
  std::string name;
  std::int64_t part = 0;
  Deadlines deadlines;
};

struct Download {
  std::string name;
  Generation generation;
  Deadlines deadlines;
};

/// No more batches will follow. An upload goes on until it is done, and a download ends here.
struct EndOfBatches {
  std::string name;
};

using ToClient = Address<Upload, Download, PieceBatch, EndOfBatches>;

/// A batch of a download has been filled.
struct Fetched {
  Generation generation;
  PieceBatch batch;
};

}  // namespace troupe::actors
