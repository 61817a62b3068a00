#pragma once

// Finishes the logits of an output head: it writes their exponentials, and each tile's sum of those. bf16 has the range
// of f32, so logits of a usual size need no shift, and then nothing has to read them again to make a softmax.

#include "backends/cuda/nvrtc/product.cuh"

namespace troupe::cuda::hopper {

struct ExponentialFinisher {
  static constexpr float usual = 48;  ///< exp(48) leaves room for the sums over the classes, and for their inverse.
  static constexpr float lowest = -3e38F;
  static constexpr int batch = 4;  ///< Rows.

  const Product& product;
  const ExponentialOperands& operands;

  /// A warp takes whole rows.
  template <class Wait>
  __device__ void finish(const Tile& tile, Wait wait) const {
    constexpr int warps = finishers / 32;
    const int lane = threadIdx.x % 32;
    const int column = tile.column + 8 * lane;
    const int rows = min(tile_rows, product.rows - tile.row);
    wait();
#pragma unroll 1
    for (int first = finisher_thread() / 32; first < rows; first += batch * warps) {
      float values[batch][8];
      TileSum sums[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i)
        sums[i] = exponentiate(tile.pack((first + i * warps) % tile_rows, lane), column, values[i]);
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const u64 row = tile.row + first + i * warps;
        if (first + i * warps >= rows || column >= product.columns) continue;
        stream_out((bf16*)operands.exponentials + row * product.columns + column, values[i]);
      }
      const TileSum sum = add_up(sums);
      if (const int row = first + lane / 8 * warps; lane % 8 == 0 && row < rows)
        operands.sums[u64(tile.row + row) * divide_up(product.columns, tile_columns) + column / tile_columns] = sum;
    }
    for (int row = finisher_thread(); row < rows; row += finishers) {
      const unsigned target = operands.targets[tile.row + row] - tile.column;
      if (target < tile_columns) operands.chosen[tile.row + row] = ((bf16*)&tile.pack(row, target / 8))[target % 8];
    }
  }

  __device__ TileSum exponentiate(const Pack<bf16, 8> logits, int column, float (&values)[8]) const {
    float largest = lowest;
    for (int j = 0; j < 8; ++j)
      largest = fmaxf(largest, values[j] = column + j < operands.classes ? logits[j] : lowest);
    largest = __int_as_float(ordered(__reduce_max_sync(~0U, ordered(__float_as_int(largest)))));

    TileSum result{abs(largest) <= usual ? 0 : largest, 0};
    for (float& value : values) result.sum += value = __expf(value - result.shift);
    return result;
  }

  /// Over the warp, for the row `lane / 8` of a batch. Shuffles compete with the tensor cores for shared memory, so in
  /// the first two, lanes swap the rows that they give up.
  __device__ static TileSum add_up(const TileSum (&rows)[batch]) {
    const auto swap = [](const TileSum& low, const TileSum& high, int distance) {
      const bool is_high = (threadIdx.x & distance) != 0;
      const float other = __shfl_xor_sync(~0U, is_high ? low.sum : high.sum, distance);
      return TileSum{is_high ? high.shift : low.shift, (is_high ? high.sum : low.sum) + other};
    };
    const TileSum even = swap(rows[0], rows[2], 16);
    TileSum result = swap(even, swap(rows[1], rows[3], 16), 8);
    for (int distance = 4; distance > 0; distance /= 2) result.sum += __shfl_xor_sync(~0U, result.sum, distance);
    return result;
  }

  /// Makes the bits of floats compare as the floats do, and back.
  __device__ static int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }

  __device__ void end() const {}
};

}  // namespace troupe::cuda::hopper
