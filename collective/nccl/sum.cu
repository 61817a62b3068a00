#include <cuda_bf16.h>

#include "collective/nccl/sum.hpp"

namespace troupe::collective::nccl {
namespace {

constexpr unsigned threads = 256;
constexpr unsigned per_thread = 4;

struct Add {
  using Into = float;
  using From = float;
  __device__ static Into of(const Into& old, From value) { return old + value; }
};

struct Narrow {
  using Into = std::uint16_t;
  using From = float;
  __device__ static Into of(const Into& /*old*/, From value) {
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
  }
};

struct Widen {
  using Into = float;
  using From = std::uint16_t;
  __device__ static Into of(const Into& /*old*/, From value) { return __bfloat162float(__ushort_as_bfloat16(value)); }
};

/// A slice may begin at any float, so wide loads are out; several narrow ones in flight fill the memory bus as well.
template <class Rule>
__global__ void kernel(typename Rule::Into* into, const typename Rule::From* from, std::size_t size) {
  const std::size_t first = (std::size_t{blockIdx.x} * threads * per_thread) + threadIdx.x;
  typename Rule::Into results[per_thread];
#pragma unroll
  for (std::size_t k = 0; k < per_thread; ++k) {
    if (const std::size_t i = first + (k * threads); i < size) results[k] = Rule::of(into[i], from[i]);
  }
#pragma unroll
  for (std::size_t k = 0; k < per_thread; ++k) {
    if (const std::size_t i = first + (k * threads); i < size) into[i] = results[k];
  }
}

template <class Rule>
cudaError_t load() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, kernel<Rule>);
}

template <class Rule>
cudaError_t launch(std::span<typename Rule::Into> into, std::span<const typename Rule::From> from,
                   cudaStream_t stream) {
  if (into.empty()) return cudaSuccess;
  constexpr std::size_t per_block = std::size_t{threads} * per_thread;
  const cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>((into.size() + per_block - 1) / per_block)),
                                  .blockDim = dim3(threads),
                                  .stream = stream};
  return cudaLaunchKernelEx(&config, kernel<Rule>, into.data(), from.data(), into.size());
}

}  // namespace

cudaError_t load_kernels() {
  for (const cudaError_t status : {load<Add>(), load<Narrow>(), load<Widen>()}) {
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t add_floats(std::span<float> into, std::span<const float> from, cudaStream_t stream) {
  return launch<Add>(into, from, stream);
}

cudaError_t narrow_floats(std::span<std::uint16_t> into, std::span<const float> from, cudaStream_t stream) {
  return launch<Narrow>(into, from, stream);
}

cudaError_t widen_floats(std::span<float> into, std::span<const std::uint16_t> from, cudaStream_t stream) {
  return launch<Widen>(into, from, stream);
}

}  // namespace troupe::collective::nccl
