#pragma once

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

/// Whether these are operands in bf16, and oneDNN has no products of those here: it has them from AVX-512 on.
bool lacks_bf16_for(const Operands& operands);

/// The kernel that `make` gives for f32, run on widened copies of the operands that are in bf16.
Kernel in_f32(const Operands& operands, Context& context, const std::function<Kernel(const Operands&)>& make);

}  // namespace troupe::cpu
