#pragma once

// What the actors of one worker process say to each other.

#include <memory>

#include "actors/messages.hpp"

namespace troupe::actors {

/// Each rank's slice of the trained parameters, which may be empty.
using Slices = std::shared_ptr<const std::vector<Range>>;

using ToCoordinator = Address<Ready, Halted, Installed, Broken, Reduced, Committed, Tallied, Snapped, Account>;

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

/// The last Reduce is done.
struct Summed {
  Generation generation;
};

/// Buffer 0 holds every owner's parameters.
struct Spread {
  Generation generation;
};

/// What each root has broadcast.
struct Shared {
  Generation generation;
  std::shared_ptr<const std::vector<Bytes>> parcels;
};

// From the DeviceWorker to the GradientAggregator

/// Sum one bucket over all workers, once the device has reached the fence.
struct Reduce {
  Generation generation;
  Step step;
  int bucket = 0;
  Fence complete;
  std::vector<std::span<float>> buffers;   ///< The bucket in each.
  std::shared_ptr<const Assignment> tree;  ///< Set if the sum must follow the fixed tree.
  std::vector<Range> parts;                ///< If set, each rank needs only its part, and what lies behind them all.
  std::int64_t roundable = 0;              ///< How many floats at its start may travel as bf16.
  bool last = false;
};

/// Pass each owner's slice of these parameters to all.
struct Distribute {
  Generation generation;
  std::span<float> parameters;
  Slices slices;
};

/// Take part in a broadcast from each of these ranks.
struct Share {
  Generation generation;
  Range roots;
  std::shared_ptr<Bytes> parcel;  ///< Ours, if we are among them.
  bool keep = true;               ///< If not, theirs only pass through.
  std::function<void(std::uint64_t)> check_size;
};

// Between the DeviceWorker and the CheckpointClient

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
