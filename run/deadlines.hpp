#pragma once

#include <algorithm>

#include "run/time.hpp"
#include "troupe/train/job.hpp"

namespace troupe::run {

/// The job's `cluster` section.
struct Deadlines {
  Duration dead_after{};
  Duration stuck_after{};
  Duration patience{};

  static Deadlines of(const Job::Cluster& cluster) {
    return {cluster.dead_after, cluster.stuck_after, cluster.patience};
  }

  /// How often heartbeats are sent and deadlines are looked at.
  Duration tick() const { return std::min<Duration>(std::min(dead_after, stuck_after) / 5, std::chrono::seconds(1)); }
};

}  // namespace troupe::run
