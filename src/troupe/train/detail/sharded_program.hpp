#pragma once

// Under `fully_sharded` a step runs the very kernels that it runs under `allreduce`. Only its operands move: each group
// of weights and each bucket of gradients becomes a temporary, which lives in the arena for just as long as it is
// gathered and read, or written and sent.

#include "troupe/train/detail/weight_groups.hpp"

namespace troupe::detail {

/// A group of weights to gather, or else a range of the gradient buffer to reduce.
struct Transfer {
  std::optional<int> group;
  Range gradients;
};

/// The order of a pass's transfers, from the program of a full micro-batch. All workers must follow it, whatever they
/// run.
std::vector<Transfer> order_transfers(const Program& program, const WeightGroups& groups, const Layout& layout);

struct ShardedProgram {
  /// Once the instructions before `position` are queued, the first so many transfers have been started. Before any
  /// later one is, the first so many have finished.
  struct Stop {
    int position = 0;
    int started = 0;
    int finished = 0;
  };

  Program program;
  std::vector<Operand> memory;  ///< Of each transfer.
  std::vector<Stop> stops;      ///< The last is at the program's end, with all transfers finished.
};

/// Fits a program to an order of transfers. An empty one only takes part in them, with gradients of zero.
ShardedProgram shard_program(Program program, std::span<const Transfer> order, const WeightGroups& groups,
                             const Layout& layout);

}  // namespace troupe::detail
