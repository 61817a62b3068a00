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

/// Copies a slice out of a large temporary that it alone would keep in memory for long, as v would keep q and k after
/// they are rotated.
void copy_out_slices(Program& program);

/// Has the products that are marked for it take their factors in FP8. Unlike the passes above, it changes results.
void use_fp8(Program& program);

/// While the temporaries that live at once take more than `budget` bytes, drops some and computes them again for their
/// later readers, the cheapest first. It goes as far as it can if that is not far enough. No result changes.
void recompute(Program& program, std::size_t budget);

/// Turns stores and concatenations into copies. With `elide_moves`, it has values computed in their final place
/// instead, wherever that is safe. Every program needs this pass.
void place(Program& program, bool elide_moves);

/// Whether an instruction adds to its last input, so that `place` may have that computed in the slot of its result.
bool may_add_in_place(const Instruction& instruction);

/// Makes one `Fused` op of each product of at least so many flops, the product that it adds, and the chain or the loss
/// behind it; and takes into that, or into a norm, the search for its result's largest magnitude or the sums of its
/// columns. It comes after `place`.
void fuse_neighbours(Program& program, double least_flops);

}  // namespace troupe::detail
