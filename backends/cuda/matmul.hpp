#pragma once

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/tuning.hpp"

namespace troupe::cuda {

/// The algorithms that cuBLASLt offers for a product.
Candidates algorithms_for(const Matmul& op, const Operands& operands, Context& context);

}  // namespace troupe::cuda
