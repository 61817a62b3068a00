#pragma once

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// The replica of a traced task: it plans each of the Tracer's programs once, and replays them.
std::unique_ptr<Replica> make_graph_replica(std::shared_ptr<const Recipe> recipe, const Job& job,
                                            const ReplicaOptions& options);

/// What such a replica takes on any device, less its kernels' scratch memory. It allocates none of that.
MemoryPlan plan_memory(const std::shared_ptr<const Recipe>& recipe, const Job& job, int buffers);

}  // namespace troupe::detail
