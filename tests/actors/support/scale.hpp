#pragma once

#include <string>

#include "actors/runtime/environment.hpp"

namespace troupe::toy {

/// A simulated job whose steps take a second of computing, in four micro-batches a worker.
struct ScaleOptions {
  int machines = 128;
  int workers_each = 8;
  int steps = 300;

  /// In turn a worker is killed, a worker freezes, and a machine is gone for a sixth of this time.
  run::Duration between_failures = std::chrono::minutes(1);
};

/// Of the steps after all have joined. Messages and bytes are those that the coordinator sent and received.
struct ScaleReport {
  std::string fault;  ///< Empty if the job ended with the result of a plain loop.
  int failures = 0;
  double messages_a_step = 0;
  double bytes_a_step = 0;
  double cpu_seconds_a_step = 0;  ///< The coordinator's, on this machine.
  double share_training = 0;      ///< The steps' computing, as a share of the simulated time.
};

ScaleReport run_at_scale(const ScaleOptions& options);

}  // namespace troupe::toy
