#pragma once

#include "cluster/launch/launch.hpp"

namespace troupe::cli {

/// Prints a finding a line on this machine, on the job if it has a file, and on the cluster if the meeting names a
/// coordinator. It writes no run and disturbs none. The outcome is a failure if there is a problem.
actors::Outcome doctor(const cluster::JobOptions& job, const cluster::LocalWorkers& local,
                       const cluster::Meeting& meeting, const TaskFactory& make_task);

}  // namespace troupe::cli
