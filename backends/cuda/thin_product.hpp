#pragma once

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// Whether a product is that of a few rows with a layer's weights, in bf16, as in generation.
bool is_thin(const Operands& operands);

/// For such a product. Each row's result is the same bytes whatever the other rows, and however many they are.
Kernel thin_product(const Matmul& op, const Operands& operands, Context& context);

}  // namespace troupe::cuda
