#pragma once

#include "actors/worker/checkpoint_client.hpp"
#include "actors/worker/device_worker.hpp"
#include "actors/worker/gpu_watch.hpp"
#include "actors/worker/gradient_aggregator.hpp"

namespace troupe::cluster {

/// The actors of a worker's process. When any of them ends, so does the process.
class Worker {
 public:
  struct Options {
    actors::WorkerConfig worker_config;
    std::string build;
    DeviceInfo device;
    std::function<actors::LoadedJob(const std::string& job)> load;
    actors::GradientAggregator::TransportFactory make_transport;
    std::optional<std::size_t> host_memory;  ///< Beside a GPU.
    /// Rises while `load` goes forward. It is asked on another thread.
    std::function<std::int64_t()> load_progress = [] { return 0; };
  };

  Worker(actors::Environment& environment, Options options);

 private:
  void deliver(actors::Message message) const;
  actors::Heartbeat heartbeat(const actors::Environment& environment);

  std::function<std::int64_t()> load_progress_;
  actors::WorkerStats stats_;
  actors::Spawned<actors::Uplink> uplink_;
  actors::Spawned<actors::DeviceWorker> worker_;
  actors::Spawned<actors::CheckpointClient> checkpoint_client_;
  actors::Spawned<actors::GradientAggregator> aggregator_;  ///< Goes before the replica, whose memory it uses.
  std::optional<actors::Spawned<actors::GpuWatch>> gpu_watch_;
};

}  // namespace troupe::cluster
