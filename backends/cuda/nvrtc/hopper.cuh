#pragma once

// Hopper's instructions for barriers (mbarrier), bulk copies (TMA, with multicast) and tensor cores (wgmma).

#include "backends/cuda/nvrtc/arguments.hpp"
#include "backends/cuda/nvrtc/packs.cuh"

namespace troupe::cuda::hopper {

__device__ inline unsigned address(const void* shared) { return unsigned(__cvta_generic_to_shared(shared)); }

__device__ inline void prepare(u64& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address(&barrier)), "r"(arrivals));
}

/// Until the barrier's phase of this parity is complete. At first, that of parity 1 counts as complete.
__device__ inline void await(u64& barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
          address(&barrier)),
      "r"(parity)
      : "memory");
}

/// Once for the calling warp, when all its threads are here.
__device__ inline void arrive(u64& barrier) {
  __syncwarp();
  if (threadIdx.x % 32 == 0)
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address(&barrier)) : "memory");
}

/// Once for the calling warp, in each block of the cluster.
__device__ inline void arrive_everywhere(u64& barrier) {
  if (threadIdx.x % 32 >= cluster) return;
  asm volatile(
      "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::
          "r"(address(&barrier)),
      "r"(threadIdx.x % 32)
      : "memory");
}

__device__ inline void expect_bytes(u64& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address(&barrier)), "r"(bytes)
               : "memory");
}

__device__ inline void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// As `store`, for a result that is to leave the L2 cache before the factors do.
template <class T, class Wide>
__device__ void stream_out(T* to, const Wide (&from)[8]) {
  store(to, from);
}

__device__ inline void stream_out(bf16* to, const float (&from)[8]) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(narrow(from[0], from[1])),
               "r"(narrow(from[2], from[3])), "r"(narrow(from[4], from[5])), "r"(narrow(from[6], from[7])));
}

/// Starts to copy a box of a matrix. What lies outside the matrix arrives as zeros.
__device__ inline void copy_box(void* to, const TensorMap& map, int inner, int outer, u64& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          address(to)),
      "l"(&map), "r"(inner), "r"(outer), "r"(address(&barrier))
      : "memory");
}

/// The same, to that place in each block of the cluster.
__device__ inline void broadcast_box(void* to, const TensorMap& map, int inner, int outer, u64& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(address(to)),
      "l"(&map), "r"(inner), "r"(outer), "r"(address(&barrier)), "h"((unsigned short)((1 << cluster) - 1))
      : "memory");
}

/// A warpgroup's 64 x 256 sums. A thread has pairs of neighbours, in two rows that lie 8 apart.
using Sums = float[128];

/// How tensor cores find lines of 128 bytes that a bulk copy has swizzled. Boxes of 64 lines lie side by side.
__device__ inline u64 describe(const void* lines) {
  constexpr u64 swizzled = 1, to_next_eight = 8 * line_bytes, to_next_box = 64 * line_bytes;
  return swizzled << 62 | to_next_eight >> 4 << 32 | to_next_box >> 4 << 16 | (address(lines) & 0x3ffff) >> 4;
}

// clang-format off
#define TROUPE_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define TROUPE_16(i) TROUPE_4(i), TROUPE_4(i + 4), TROUPE_4(i + 8), TROUPE_4(i + 12)
#define TROUPE_64(i) TROUPE_16(i), TROUPE_16(i + 16), TROUPE_16(i + 32), TROUPE_16(i + 48)
#define TROUPE_TEN(i) "%" #i "0, %" #i "1, %" #i "2, %" #i "3, %" #i "4, %" #i "5, %" #i "6, %" #i "7, %" #i "8, %" #i "9, "
#define TROUPE_WGMMA(types, transposes)                                                                             \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128" types " {"       \
               TROUPE_TEN() TROUPE_TEN(1) TROUPE_TEN(2) TROUPE_TEN(3) TROUPE_TEN(4) TROUPE_TEN(5) "%60, %61, %62, " \
               "%63}, %64, %65, adds, 1, 1" transposes "; }" : TROUPE_64(64 * Half) : "l"(a), "l"(b), "r"(int(adds)))
// clang-format on

/// Starts the product of 32 bytes of each row of a, and as much of 128 columns of b. The instruction for all 256 does
/// not compile in a block of 512 threads.
template <Factors F, int Half>
__device__ void start_product(Sums& d, u64 a, u64 b, bool adds) {
  if constexpr (F == Factors::bf16_k_major) TROUPE_WGMMA("k16.f32.bf16.bf16", ", 0, 0");
  if constexpr (F == Factors::bf16_n_major) TROUPE_WGMMA("k16.f32.bf16.bf16", ", 0, 1");
  if constexpr (F == Factors::e4m3_e4m3) TROUPE_WGMMA("k32.f32.e4m3.e4m3", "");
  if constexpr (F == Factors::e5m2_e4m3) TROUPE_WGMMA("k32.f32.e5m2.e4m3", "");
}

__device__ inline void begin_products(Sums& d) {
  asm volatile("wgmma.fence.sync.aligned;" : TROUPE_64(0), TROUPE_64(64)::"memory");
}

__device__ inline void await_products(Sums& d) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : TROUPE_64(0), TROUPE_64(64)::"memory");
}

}  // namespace troupe::cuda::hopper
