#pragma once

#include "troupe/graph/detail/program.hpp"

namespace troupe::detail {

/// Moves each elementwise instruction that frees an input up to where its inputs are ready, so that a gradient is
/// finished, and its bucket sent, as early as can be.
void hoist(Program& program);

/// Takes a following residual add and ReLU into batch normalisation, forward and backward.
void fuse_batch_norm(Program& program);

/// Takes a following cast to f32, and then a following add, into the ops that offer to.
void fuse_epilogues(Program& program);

/// Joins chains of elementwise instructions into one each.
void fuse_elementwise(Program& program);

/// While the temporaries that live at once take more than `budget` bytes, drops some and computes them again for their
/// later readers, the cheapest first. It goes as far as it can if that is not far enough. No result changes.
void recompute(Program& program, std::size_t budget);

/// Turns stores and concatenations into copies. With `elide_moves`, it has values computed in their final place
/// instead, wherever that is safe. Every program needs this pass, and it comes last.
void place(Program& program, bool elide_moves);

}  // namespace troupe::detail
