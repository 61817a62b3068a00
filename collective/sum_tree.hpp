#pragma once

// The sum of `exact`: a step's micro-batches are added along one binary tree over their numbers, whoever computed them.
// The tree's node (level, i) covers the numbers [i * 2^level, (i + 1) * 2^level) that exist. A worker folds its run of
// micro-batches into the sums of the largest subtrees within it, and the owner of each slice finishes the tree.

#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::collective {

/// Add buffer `from` to buffer `into`.
struct Merge {
  int into = 0;
  int from = 0;

  bool operator==(const Merge&) const = default;
};

/// What to do for one micro-batch: overwrite `buffer` with its gradient, then make the merges in order.
struct Fold {
  int buffer = 0;
  std::vector<Merge> merges;
};

/// One fold for each micro-batch of `run`, out of `total` in the step. They leave the run's subtree sums in buffers 0,
/// 1, ... in order; so the run of a lone worker leaves the whole sum in buffer 0.
std::vector<Fold> plan_folds(Range run, std::int64_t total);

/// How many buffers suffice for any run of a step with up to `total` micro-batches.
int buffers_for_folding(std::int64_t total);

/// How many floats a rank takes in at once, from all others together, to add them in the tree's order. No plan counts
/// them, so they must be few beside a worker's reserve.
inline constexpr std::int64_t most_scratch = std::int64_t{1} << 25;

/// Queues the rest of the tree for one bucket, after which `buffers[0]` holds the same whole sum on every rank.
/// `runs` has each rank's run, perhaps empty; together they cover [0, total) once. `buffers[k]` is the bucket's slice
/// of buffer k. The merges of this rank's last fold must not have been made: they are queued here, bucket by bucket, so
/// that they overlap the backward pass too.
void finish_tree(Communicator& communicator, std::span<const Range> runs, std::span<const std::span<float>> buffers,
                 std::int64_t scratch = most_scratch);

}  // namespace troupe::collective
