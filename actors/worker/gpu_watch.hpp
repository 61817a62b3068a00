#pragma once

#include "actors/runtime/actor.hpp"
#include "actors/worker/worker_stats.hpp"

namespace troupe::actors {

/// Reads a worker's GPU for its heartbeats. It has a thread of its own, since the driver may take long to answer.
class GpuWatch : public Actor {
 public:
  GpuWatch(Mailbox& mailbox, GpuMeter meter, WorkerStats& stats) : Actor(mailbox) {
    const auto read = [meter = std::move(meter), &stats] { stats.set_gpu(meter()); };
    later(read);
    every(std::chrono::seconds(1), read);
  }
};

}  // namespace troupe::actors
