#pragma once

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// The replica of a traced task: it plans each of the Tracer's programs once, and replays them.
std::unique_ptr<Replica> make_graph_replica(std::shared_ptr<const Recipe> recipe, const Job& job,
                                            const ReplicaOptions& options);

}  // namespace troupe::detail
