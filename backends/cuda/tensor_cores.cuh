#pragma once

// A warp's product of bf16 matrices, 16 x 16 times 16 x 8, with operands that go from memory straight into registers.
//
// The lanes form 8 quads. A quad holds a row of the upper and of the lower half of the left factor and of the result,
// and a column of the right factor.

#include "backends/cuda/device.cuh"

namespace troupe::cuda {

__device__ inline int quad() { return static_cast<int>(threadIdx.x % warp / 4); }
__device__ inline int place_in_quad() { return static_cast<int>(threadIdx.x % 4); }

/// A lane's part of an f32 result, 16 x 8: for each half, the columns 2 * place_in_quad() and the next.
struct Fragment {
  float at[2][2]{};

  /// Each word has two of a row's or a column's 16 terms: `x` those from 2 * place_in_quad(), and `y` those 8 later.
  __device__ void add_product(uint2 upper, uint2 lower, uint2 column) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    __trap();  // Such a GPU has no bf16.
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(at[0][0]), "+f"(at[0][1]), "+f"(at[1][0]), "+f"(at[1][1])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
#endif
  }

  /// Of 32 terms. Their order does not matter to a sum, so each lane may bring 8 neighbours.
  __device__ void add_product(uint4 upper, uint4 lower, uint4 column) {
    add_product(uint2{upper.x, upper.y}, uint2{lower.x, lower.y}, uint2{column.x, column.y});
    add_product(uint2{upper.z, upper.w}, uint2{lower.z, lower.w}, uint2{column.z, column.w});
  }
};

/// Eight neighbours, or zeros.
__device__ inline uint4 load_if(bool wanted, const BFloat16* from) {
  return wanted ? *reinterpret_cast<const uint4*>(from) : uint4{};
}

}  // namespace troupe::cuda
