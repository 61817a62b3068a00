#pragma once

// Finishes a product's tiles with a chain of elementwise functions. `Chain` is generated: `fetch` loads the other
// inputs for 8 neighbours, `fetch_fixed` those that are the same in every row, and `compute` takes those with the
// product's, and stores the results.

#include "backends/cuda/nvrtc/product.cuh"

namespace troupe::cuda::hopper {

// What is found out about a result on the way. `take` is given 8 neighbours, which do not count if they are a repeat.

struct NoMeasure {
  __device__ void end_tile(float* /*to*/, int /*column*/) {}
  __device__ void end(float* /*to*/) {}
};

struct Largest : NoMeasure {
  float largest = 0;

  __device__ void take(const float (&values)[8], bool /*counts*/) {
    for (const float value : values) asm("max.NaN.f32 %0, %0, %1;" : "+f"(largest) : "f"(abs(value)));
  }

  /// The bits of magnitudes are in the order of their values, with NaN on top.
  __device__ void end(float* to) {
    const unsigned bits = __reduce_max_sync(~0U, narrow(0, largest) & 0x7fff0000);
    if (threadIdx.x % 32 == 0) atomicMax((unsigned*)to, bits);
  }
};

struct ColumnSums : NoMeasure {
  float sums[8] = {};

  __device__ void take(const float (&values)[8], bool counts) {
    for (int j = 0; j < 8; ++j) sums[j] += counts ? values[j] : 0;
  }

  __device__ void end_tile(float* to, int column) {
    for (int j = 0; j < 8; j += 4) {
      asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to + column + j), "f"(sums[j]),
                   "f"(sums[j + 1]), "f"(sums[j + 2]), "f"(sums[j + 3]));
    }
    *this = {};
  }
};

template <class Settings, class Chain, class Measure>
struct ChainFinisher {
  using Fetched = typename Chain::Fetched;

  static constexpr int across = tile_columns / Settings::parts / 8;  ///< Threads side by side.
  static constexpr int down = finishers / across;
  static constexpr int batch = sizeof(Fetched) <= 32 ? 2 : 1;

  const Product& product;
  const ChainOperands& operands;
  Measure measure = {};

  /// So few warps cannot hide the memory's latency by taking turns, so each batch of rows is fetched a batch ahead.
  /// Rows beyond the last repeat it, which leaves no branch to keep the rows of a batch from overlapping.
  template <class Wait>
  __device__ void finish(const Tile& tile, Wait wait) {
    const int number = finisher_thread() % across;
    const int column = tile.column + 8 * number;
    const int last = min(tile_rows, product.rows - tile.row) - 1;
    if (column >= product.columns || last < 0) return wait();
    const auto fixed = Chain::fetch_fixed(operands, 0, column);
    const auto fetch = [&](Fetched(&fetched)[batch], int first) {
#pragma unroll
      for (int i = 0; i < batch; ++i)
        fetched[i] = Chain::fetch(operands, tile.row + min(first + i * down, last), column);
    };
    const auto compute = [&](const Fetched(&fetched)[batch], int first) {
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int row = min(first + i * down, last);
        const Pack<bf16, 8> parts[] = {tile.pack(row, number), tile.pack(row, number + (Settings::parts - 1) * across)};
        Chain::compute(operands, tile.row + row, column, parts, fixed, fetched[i], first + i * down <= last, measure);
      }
    };
    Fetched even[batch], odd[batch];
    fetch(even, finisher_thread() / across);
    wait();
#pragma unroll 1
    for (int first = finisher_thread() / across; first <= last; first += 2 * batch * down) {
      fetch(odd, first + batch * down);
      compute(even, first);
      if (first + batch * down > last) break;
      fetch(even, first + 2 * batch * down);
      compute(odd, first + batch * down);
    }
    measure.end_tile(operands.measure, column);
  }

  __device__ void end() { measure.end(operands.measure); }
};

}  // namespace troupe::cuda::hopper
