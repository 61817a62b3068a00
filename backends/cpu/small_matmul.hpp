#pragma once

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

/// Whether a product takes only microseconds, of which a library's call and a second thread would cost a large part.
bool is_small_matmul(const Operands& operands);

/// On the calling thread.
Kernel small_matmul(const Matmul& op, const Operands& operands, Context& context);

}  // namespace troupe::cpu
