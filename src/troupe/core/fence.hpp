#pragma once

namespace troupe {

/// A point in a device's queue that other queues can wait for: a cudaEvent_t, or null if it has been reached already.
struct Fence {
  void* event = nullptr;
};

}  // namespace troupe
