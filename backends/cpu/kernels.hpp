#pragma once

// One maker of kernels for each op. For a given number of threads, every kernel is deterministic.

#include "backends/cpu/context.hpp"
#include "troupe/graph/detail/backend.hpp"
#include "troupe/ops/detail/ops.hpp"

namespace troupe::cpu {

using namespace detail;

#define TROUPE_KERNEL(name, Op) Kernel name(const Op& op, const Operands& operands, Context& context);
#include "backends/kernels.def"

}  // namespace troupe::cpu
