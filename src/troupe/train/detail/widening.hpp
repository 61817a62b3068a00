#pragma once

#include "troupe/graph/detail/program.hpp"

namespace troupe::detail {

/// Has a program that reads a slot in f32 find the same places in bf16. A kernel that cannot widen them itself gets a
/// copy just before it runs, so that no copy stays from the forward pass to the backward pass.
void read_from_bf16(Program& program, int slot);

}  // namespace troupe::detail
