#pragma once

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

/// For an a in f32 and a b in bf16.
Kernel mixed_product(const Matmul& op, const Operands& operands, Context& context);

}  // namespace troupe::cpu
