#pragma once

#include "cluster/launch/launch.hpp"

namespace troupe::cluster {

/// A coordinator and an agent in one process, on loopback. Under `srun` on several nodes, it is this node's part of a
/// cluster.
actors::Outcome train(const JobOptions& job, const LocalWorkers& local, const TaskFactory& make_task);

}  // namespace troupe::cluster
