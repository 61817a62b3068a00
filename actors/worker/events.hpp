#pragma once

// What the actors of one worker process say to each other.

#include <memory>

#include "actors/messages.hpp"

namespace troupe::actors {

using ToCoordinator = Address<Ready, Halted, Broken, Reduced, Committed, Tallied, Snapped>;

// From the GradientAggregator to the DeviceWorker

/// A Halt, with the aggregator's part of the answer.
struct Halting {
  Halt halt;
  std::string address;
  std::string rendezvous;
};

/// No earlier communicator will touch the gradient buffers again.
struct Cleared {
  Generation generation;
};

/// Buffer 0 holds the sum over all workers.
struct Summed {
  Generation generation;
};

/// The root's state, from the broadcast.
struct Shared {
  Generation generation;
  std::shared_ptr<const Bytes> parcel;
};

// From the DeviceWorker to the GradientAggregator

/// Sum one bucket over all workers, once the device has reached the fence.
struct Reduce {
  Generation generation;
  Fence complete;
  std::vector<std::span<float>> slices;  ///< The bucket in each buffer.
  std::shared_ptr<const Deal> tree;      ///< Set if the sum must follow the fixed tree.
  bool last = false;
};

/// Take part in the broadcast of a state, which only the root has.
struct Share {
  Generation generation;
  int root = 0;
  std::shared_ptr<Bytes> parcel;
  std::function<void(std::uint64_t)> check_size;
};

// Between the DeviceWorker and the Courier

struct Deliver {
  std::string parcel;
  std::shared_ptr<const ReplicaState> state;
  Deadlines deadlines;
};

struct Fetch {
  Generation generation;
  std::string parcel;
  std::function<void(std::uint64_t)> check_size;
  Deadlines deadlines;
};

struct Fetched {
  Generation generation;
  std::shared_ptr<Bytes> parcel;
};

}  // namespace troupe::actors
