#pragma once

#include <optional>
#include <string>

#include "cluster/launch/local_workers.hpp"

namespace troupe::cluster {

/// This process as one of the tasks that an `srun` has started.
struct SlurmTask {
  int rank = 0;
  int tasks = 1;
  int nodes = 1;
  std::string step;      ///< The same for all tasks, and for no other `srun`, not even after a requeue.
  std::string launcher;  ///< The IP address of the `srun`, as this node sees it.

  /// Nothing outside Slurm, in a batch script's own shell, in an interactive one, and under `TROUPE_SLURM=off`.
  static std::optional<SlurmTask> current();
};

/// Throws an InputError if these workers would leave Slurm's GPUs unused unasked, or take more cores than it gives.
void check_against_slurm(const LocalWorkers& local);

/// The nodes of this process's allocation, if `srun` has not started it as a task; else 0.
int nodes_without_srun();

}  // namespace troupe::cluster
