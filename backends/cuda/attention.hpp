#pragma once

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

/// cuDNN's fused attention, forward or backward by the number of outputs.
Kernel fused_attention(const AttentionOp& op, const Operands& operands, Context& context);

/// Our forward pass on tensor cores: for bf16 heads whose width 8 divides, without dropout.
Kernel tiled_attention(const AttentionOp& op, const Operands& operands, Context& context);

/// Whether cuDNN is given each sample's number of keys. Up to 9.15.0 its backward pass needs that unless they are a
/// multiple of 128, and cudnn-frontend would copy it from a temporary, which a recorded graph outlives.
inline bool counts_keys(const AttentionSettings& settings, const Operands& operands) {
  return settings.padded() || (operands.outputs.size() == 3 && operands.inputs[1].shape[1] % 128 != 0);
}

/// What cuDNN wants in the device's memory besides the operands. Two arrays follow it: the number of queries of each
/// sample, and its number of keys, which has to be from 1 to all.
struct alignas(256) FusedExtras {
  std::uint64_t seed;
  alignas(16) std::uint64_t offset;

  /// The i32 from one array to the next.
  static constexpr std::int64_t spacing(std::int64_t batch) { return divide_up(batch, 64) * 64; }
};

/// Queues the kernel that fills them in, at the start of the scratch memory.
void prepare_extras(const Context& context, const AttentionSettings& settings, const Operands& operands,
                    const Addresses& at);

/// Queues the kernel that makes of spans what cuDNN adds to the scores: bf16 [batch, queries, keys] of 0 and -infinity.
void prepare_mask(const Context& context, const AttentionSettings& settings, const Operands& operands,
                  const Addresses& at, void* mask);

/// Queues the zeroing of the results of samples that have no keys at all.
void clear_empty_samples(const Context& context, const Operands& operands, const Addresses& at);

}  // namespace troupe::cuda
