#pragma once

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// A kernel for the op if it copies a matrix of bytes to its transpose, which a generated one does a byte at a time.
std::optional<Kernel> transposition_of_codes(const Elementwise& op, const Operands& operands, Context& context);

}  // namespace troupe::cuda
