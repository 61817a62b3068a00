#pragma once

// What our kernels are built from: launching, vector loads and stores, and reductions within a block.

#include <cuda_bf16.h>

#include <algorithm>

#include "backends/cuda/kernels.hpp"

namespace troupe::cuda {

using BFloat16 = __nv_bfloat16;
using Index = std::int64_t;

constexpr int warp = 32;
constexpr unsigned all_lanes = 0xffffffff;

template <class... Parameters>
void launch(const Context& context, void (*kernel)(Parameters...), dim3 grid, dim3 block,
            std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, pointers, 0, context.stream()));
}

/// See `Context::launch_early`. It saves a microsecond or two, so it is for the kernels of generation.
template <class... Parameters>
void launch_early(const Context& context, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                  std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  context.launch_early(reinterpret_cast<const void*>(kernel), grid, block, pointers);
}

/// Waits until all earlier kernels have ended. No pointer of the caller's may be `__restrict__`, which would let the
/// compiler move a load ahead of this. A next kernel that is launched early starts once each block has let it.
__device__ inline void await_earlier_kernels([[maybe_unused]] bool next_may_start = true) {
#if __CUDA_ARCH__ >= 900
  if (next_may_start) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline Index thread_index() { return (Index{blockIdx.x} * blockDim.x) + threadIdx.x; }

/// N neighbours, which move in as few instructions as their size allows. Converting one to float waits for the load, so
/// a kernel loads several packs before it looks at any.
template <class T, int N>
struct alignas(std::min<std::size_t>(sizeof(T) * N, 16)) Pack {
  T at[N];

  __device__ float operator[](int j) const { return static_cast<float>(at[j]); }
};

template <int N, class T>
__device__ Pack<T, N> load(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <class T, int N>
__device__ void store(const Pack<T, N>& pack, T* to) {
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

template <class T, int N>
__device__ Pack<T, N> rounded(const float (&values)[N]) {
  Pack<T, N> pack;
  if constexpr (std::is_same_v<T, BFloat16> && N > 1) {
#pragma unroll
    for (int j = 0; j < N; j += 2)
      reinterpret_cast<__nv_bfloat162&>(pack.at[j]) = __floats2bfloat162_rn(values[j], values[j + 1]);
  } else {
#pragma unroll
    for (int j = 0; j < N; ++j) pack.at[j] = static_cast<T>(values[j]);
  }
  return pack;
}

template <class T, int N>
__device__ void store(const float (&values)[N], T* to) {
  store(rounded<T>(values), to);
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines one value from each of a group of `Threads`, which is a warp or the whole block, and gives all the result.
template <int Threads, class T, class Combine>
__device__ T combine_all(T value, Combine combine) {
#pragma unroll
  for (int distance = warp / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  if constexpr (Threads > warp) {
    __shared__ T of_warps[Threads / warp];
    __syncthreads();  // For the readers of an earlier call.
    if (threadIdx.x % warp == 0) of_warps[threadIdx.x / warp] = value;
    __syncthreads();
    value = of_warps[0];
#pragma unroll
    for (int w = 1; w < Threads / warp; ++w) value = combine(value, of_warps[w]);
  }
  return value;
}

/// Whether rows of this width can be moved in packs of 8. Operands of one dimension are always read one by one.
inline bool packs_of_8(Index width, const Operands& operands) {
  const auto aligned = [](const View& view) { return view.offset % 8 == 0 || view.rank() == 1; };
  return width % 8 == 0 && std::ranges::all_of(operands.inputs, aligned) &&
         std::ranges::all_of(operands.outputs, aligned);
}

/// Calls the function template `name<T, N>` for the floating-point type of the first input, and with packs of N = 8 if
/// rows of this width allow, else of 1.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TROUPE_FOR_TYPE_AND_PACK(name, width)                                                   \
  (operands.inputs[0].dtype == DType::f32                                                       \
       ? (packs_of_8(width, operands) ? name<float, 8> : name<float, 1>)(op, operands, context) \
       : (packs_of_8(width, operands) ? name<BFloat16, 8> : name<BFloat16, 1>)(op, operands, context))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace troupe::cuda
