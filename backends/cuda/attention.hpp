#pragma once

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// cuDNN's fused attention, forward or backward by the number of outputs.
Kernel fused_attention(const AttentionOp& op, const Operands& operands, Context& context);

/// What cuDNN wants in the device's memory besides the operands. The number of queries, once a sample, follows it.
struct alignas(256) FusedExtras {
  std::uint64_t seed;
  alignas(16) std::uint64_t offset;
};

/// Queues the kernel that fills them in.
void prepare_extras(const Context& context, const AttentionSettings& settings, const RandomCounters* counters,
                    int batch, int queries, FusedExtras* extras);

}  // namespace troupe::cuda
