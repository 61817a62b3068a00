#pragma once

// The collectives of a step where shards have owners. Each function queues one rank's part, and all ranks call it
// alike.

#include "actors/assignment.hpp"
#include "collective/sum_tree.hpp"
#include "troupe/train/ownership.hpp"

namespace troupe::actors {

/// What one rank knows of its generation's shards, the common one last.
struct ShardRoutes {
  std::vector<Owners> owners;                       ///< Rank 0 adds up the common one, for all.
  std::vector<std::vector<std::span<float>>> sums;  ///< Of the gradient of each that this rank owns.
  std::int64_t largest = 0;
  bool rounds_to_bf16 = false;

  int common() const { return static_cast<int>(owners.size()) - 1; }
};

/// Every rank ends with the owners' weights.
void gather_weights(collective::Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange);

/// For gradients that lie in their shards' sums already. The owners end with the sum over all ranks.
void reduce_in_place(collective::Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange);

/// The first owners add a round's gradients to their sums, and after the last round pass those to the other owners.
/// With `folds`, one for each micro-batch of the round, they add them along the fixed tree.
void reduce_round(collective::Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange,
                  const Round& round, std::span<const collective::Fold> folds);

}  // namespace troupe::actors
