#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>

namespace troupe::collective::nccl {

/// CUDA loads a kernel at its first launch, and may then wait for the whole GPU, which a lost peer can hold up for
/// ever.
cudaError_t load_kernels();

cudaError_t add_floats(std::span<float> into, std::span<const float> from, cudaStream_t stream);

/// Between floats and the bits of bf16.
cudaError_t narrow_floats(std::span<std::uint16_t> into, std::span<const float> from, cudaStream_t stream);
cudaError_t widen_floats(std::span<float> into, std::span<const std::uint16_t> from, cudaStream_t stream);

}  // namespace troupe::collective::nccl
