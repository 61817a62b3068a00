#pragma once

#include <cuda_runtime_api.h>

#include <span>

namespace troupe::collective::nccl {

/// CUDA loads a kernel at its first launch, and may then wait for the whole GPU, which a lost peer can hold up for
/// ever.
cudaError_t load_add_floats();

cudaError_t add_floats(std::span<float> into, std::span<const float> from, cudaStream_t stream);

}  // namespace troupe::collective::nccl
