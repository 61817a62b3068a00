#pragma once

// A matrix product for Hopper whose result need not go to memory before it is used. A block stays on its SM and takes
// tile after tile, with its warps as a pipeline:
//
// - one thread loads the factors. The two blocks of a cluster each load half of b, for both.
// - eight warps multiply, and leave the tile in shared memory, in bf16.
// - seven finish that tile with any epilogue, while the next is multiplied. So the tensor cores need not wait for them.
//
// `Settings` has the `Factors` first and second, the `second_slices` of 32 bytes that a step of the second pair needs,
// and the `parts`: with 2, a tile has the same columns of both halves of the result, as a gated activation wants them.

#include "backends/cuda/nvrtc/hopper.cuh"

namespace troupe::cuda::hopper {

struct Tile {
  int row;
  int column;  ///< Within a part.
  Shared* shared;

  /// Packs of 8 are shuffled within a row, so that eight rows' packs lie in different banks.
  __device__ Pack<bf16, 8>& pack(int own_row, int number) const {
    return ((Pack<bf16, 8>*)shared->tile[own_row])[number ^ (own_row & 7)];
  }
};

__device__ inline int finisher_thread() { return threadIdx.x - multipliers; }

__device__ inline int divide_up(int a, int b) { return (a + b - 1) / b; }

/// Calls `use(tile, parity of its number)` for each tile of this block.
template <class Settings, class Use>
__device__ void for_tiles(const Product& product, Shared& shared, Use use) {
  const int down = divide_up(product.rows, cluster * tile_rows);
  const int across = divide_up(product.columns, tile_columns / Settings::parts);
  for (int i = blockIdx.x / cluster, parity = 0; i < down * across; i += gridDim.x / cluster, parity ^= 1) {
    const int top = i / (product.band * across) * product.band;
    const int height = min(product.band, down - top);
    const int within = i - top * across;
    const int row = ((top + within % height) * cluster + blockIdx.x % cluster) * tile_rows;
    use(Tile{row, within / height * (tile_columns / Settings::parts), &shared}, parity);
  }
}

/// The place in the ring of stages.
struct Stage {
  int index = 0;
  int parity = 0;

  __device__ void advance() {
    if (++index == stages) index = 0, parity ^= 1;
  }
};

template <Factors F>
__device__ void load_steps(const FactorPair& pair, int row, int column, Shared& shared, Stage& stage) {
  constexpr int depth = F == Factors::bf16_k_major || F == Factors::bf16_n_major ? line_bytes / 2 : line_bytes;
  for (int k = 0; k < pair.steps * depth; k += depth, stage.advance()) {
    u64& loaded = shared.loaded[stage.index];
    unsigned char* const half = shared.b[stage.index] + blockIdx.x % cluster * (sizeof shared.b[0] / cluster);
    await(shared.used[stage.index], stage.parity ^ 1);
    expect_bytes(loaded, sizeof shared.a[0] + sizeof shared.b[0]);
    copy_box(shared.a[stage.index], pair.a, k, row, loaded);
    if constexpr (F == Factors::bf16_n_major) {
      broadcast_box(half, pair.b, column, k, loaded);
      broadcast_box(half + 64 * line_bytes, pair.b, column + 64, k, loaded);
    } else {
      broadcast_box(half, pair.b, k, column, loaded);
    }
  }
}

template <class Settings>
__device__ void load_tiles(const Product& product, Shared& shared) {
  Stage stage;
  for_tiles<Settings>(product, shared, [&](const Tile& tile, int /*parity*/) {
    const int column = tile.column + blockIdx.x % cluster * (Settings::parts == 2 ? product.columns : tile_columns / 2);
    load_steps<Settings::first>(product.first, tile.row, column, shared, stage);
    if constexpr (Settings::second != Factors::none)
      load_steps<Settings::second>(product.second, tile.row, column, shared, stage);
  });
}

/// While this warpgroup waits for its products, the other keeps the tensor cores busy.
template <Factors F, int Slices>
__device__ void multiply_steps(Sums& sums, int steps, bool adds, int top, Shared& shared, Stage& stage) {
  constexpr int to_next_of_b = F == Factors::bf16_n_major ? 16 * line_bytes : 32;
#pragma unroll 1
  for (int step = 0; step < steps; ++step, stage.advance()) {
    const u64 a = describe(shared.a[stage.index] + top * line_bytes);
    const u64 b = describe(shared.b[stage.index]);
    await(shared.loaded[stage.index], stage.parity);
    begin_products(sums);
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {  // A description counts in units of 16 bytes.
      const u64 of_a = a + slice * 32 / 16;
      const u64 of_b = b + slice * to_next_of_b / 16;
      const bool goes_on = adds || step > 0 || slice > 0;
      start_product<F, 0>(sums, of_a, of_b, goes_on);
      start_product<F, 1>(sums, of_a, of_b + sizeof shared.b[0] / 2 / 16, goes_on);
    }
    await_products(sums);
    arrive_everywhere(shared.used[stage.index]);
  }
}

/// Four 8 x 8 matrices at a time, of which each lane names one row.
__device__ inline void write_tile(const Sums& sums, int top, const Tile& tile) {
  const int lane = threadIdx.x % 32;
  const int row = top + threadIdx.x % warpgroup / 32 * 16 + lane % 16;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const float* const s = sums + 8 * i;
    asm volatile("stmatrix.sync.aligned.x4.m8n8.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     address(&tile.pack(row, 2 * i + lane / 16))),
                 "r"(narrow(s[0], s[1])), "r"(narrow(s[2], s[3])), "r"(narrow(s[4], s[5])), "r"(narrow(s[6], s[7]))
                 : "memory");
  }
}

template <class Settings>
__device__ void multiply_tiles(const Product& product, int top, Shared& shared) {
  constexpr bool scaled = Settings::first == Factors::e4m3_e4m3 || Settings::first == Factors::e5m2_e4m3;
  const float scale = scaled ? *product.scales[0] * *product.scales[1] : 1;
  Stage stage;
  Sums sums = {};
  for_tiles<Settings>(product, shared, [&](const Tile& tile, int parity) {
    multiply_steps<Settings::first, 4>(sums, product.first.steps, false, top, shared, stage);
    if constexpr (scaled) {
#pragma unroll
      for (float& sum : sums) sum *= scale;
    }
    if constexpr (Settings::second != Factors::none)
      multiply_steps<Settings::second, Settings::second_slices>(sums, product.second.steps, true, top, shared, stage);
    await(shared.finished, parity ^ 1);
    write_tile(sums, top, tile);
    arrive(shared.written);
  });
}

template <class Settings, class Finisher>
__device__ void finish_tiles(const Product& product, Finisher& finisher, Shared& shared) {
  for_tiles<Settings>(product, shared, [&](const Tile& tile, int parity) {
    finisher.finish(tile, [&] { await(shared.written, parity); });
    arrive(shared.finished);
  });
  finisher.end();
}

/// The body of a kernel. The finishing warps call `finisher.finish(tile, wait)` for each tile, which must call
/// `wait()` before it reads it, and `finisher.end()` after the last.
template <class Settings, class Finisher>
__device__ void multiply_and_finish(const Product& product, Finisher finisher) {
  extern __shared__ __align__(1024) unsigned char memory[];
  Shared& shared = *(Shared*)memory;
  if (threadIdx.x == 0) {
    for (u64& loaded : shared.loaded) prepare(loaded, 1);
    for (u64& used : shared.used) prepare(used, cluster * multipliers / 32);
    prepare(shared.written, multipliers / 32);
    prepare(shared.finished, finishers / 32);
    asm volatile("fence.mbarrier_init.release.cluster;");
  }
  synchronize_cluster();

  // The compiler learns from the shuffle that a whole warp goes one way. Those that hold the sums take the others'
  // registers.
  constexpr int most_registers = 168;
  constexpr int other_registers = 88;
  static_assert(multipliers * most_registers + (threads - multipliers) * other_registers == 1 << 16);
  const int first = __shfl_sync(~0U, threadIdx.x, 0);
  if (first < multipliers) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(most_registers));
    multiply_tiles<Settings>(product, first / warpgroup * tile_rows / 2, shared);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(other_registers));
    if (first < multipliers + finishers) {
      finish_tiles<Settings>(product, finisher, shared);
    } else if (threadIdx.x == first) {
      load_tiles<Settings>(product, shared);
    }
  }
  synchronize_cluster();  // No block leaves while the other may still signal to it.
}

#define TROUPE_PRODUCT_KERNEL                                                      \
  extern "C" __global__ void __cluster_dims__(troupe::cuda::hopper::cluster, 1, 1) \
      __launch_bounds__(troupe::cuda::hopper::threads, 1)

}  // namespace troupe::cuda::hopper
