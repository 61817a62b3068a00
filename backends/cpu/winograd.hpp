#pragma once

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

/// Whether `winograd` can run this: f32 images, a window of 3 x 3, one group, and no stride or dilation.
bool fits_winograd(const Convolution& op, const Operands& operands);

Kernel winograd(const Convolution& op, const Operands& operands, Context& context);

}  // namespace troupe::cpu
