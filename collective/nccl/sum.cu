#include "collective/nccl/sum.hpp"

namespace troupe::collective::nccl {
namespace {

constexpr unsigned threads = 256;
constexpr unsigned per_thread = 4;

/// A slice may begin at any float, so wide loads are out; several narrow ones in flight fill the memory bus as well.
__global__ void add_kernel(float* into, const float* from, std::size_t size) {
  const std::size_t first = (std::size_t{blockIdx.x} * threads * per_thread) + threadIdx.x;
  float sums[per_thread];
#pragma unroll
  for (std::size_t k = 0; k < per_thread; ++k) {
    if (const std::size_t i = first + (k * threads); i < size) sums[k] = into[i] + from[i];
  }
#pragma unroll
  for (std::size_t k = 0; k < per_thread; ++k) {
    if (const std::size_t i = first + (k * threads); i < size) into[i] = sums[k];
  }
}

}  // namespace

cudaError_t load_add_floats() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, add_kernel);
}

cudaError_t add_floats(std::span<float> into, std::span<const float> from, cudaStream_t stream) {
  if (into.empty()) return cudaSuccess;
  constexpr std::size_t per_block = std::size_t{threads} * per_thread;
  const cudaLaunchConfig_t launch{.gridDim = dim3(static_cast<unsigned>((into.size() + per_block - 1) / per_block)),
                                  .blockDim = dim3(threads),
                                  .stream = stream};
  return cudaLaunchKernelEx(&launch, add_kernel, into.data(), from.data(), into.size());
}

}  // namespace troupe::collective::nccl
