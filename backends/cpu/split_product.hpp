#pragma once

#include <optional>

#include "backends/cpu/kernels.hpp"

namespace troupe::cpu {

/// A product in f32 on a CPU's matrix unit (AMX). Null if it has none, or the product is too small to gain.
std::optional<Kernel> split_product(const Matmul& op, const Operands& operands, Context& context);

}  // namespace troupe::cpu
