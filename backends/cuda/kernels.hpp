#pragma once

// One maker of kernels for each op.

#include "backends/cuda/context.hpp"
#include "troupe/ops/detail/ops.hpp"

namespace troupe::cuda {

#define TROUPE_KERNEL(name, Op) Kernel name(const Op& op, const Operands& operands, Context& context);
#include "backends/kernels.def"

/// From the maker for this op.
Kernel kernel_for(const Op& op, const Operands& operands, Context& context);

}  // namespace troupe::cuda
