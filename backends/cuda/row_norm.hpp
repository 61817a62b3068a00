#pragma once

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// What a kernel finds out about its first output, if that is bf16. Only a gradient's can sum the columns.
enum class NormMeasure : std::uint8_t { none, largest_magnitude, column_sums };

/// The measure goes to one more output in f32, behind those of `operands`.
Kernel measuring_norm(const RowNormOp& op, const Operands& operands, NormMeasure measure, Context& context);

}  // namespace troupe::cuda
