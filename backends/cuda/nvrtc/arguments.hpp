#pragma once

// What the host and the kernels of product.cuh agree on.

namespace troupe::cuda::hopper {

constexpr int tile_rows = 128;
constexpr int tile_columns = 256;
constexpr int line_bytes = 128;  ///< What one step takes of each row of a and each column of b.
constexpr int stages = 3;
constexpr int cluster = 2;  ///< Blocks, with tiles one above the other.
constexpr int warpgroup = 128;
constexpr int threads = 4 * warpgroup;
constexpr int multipliers = 2 * warpgroup;
constexpr int finishers = threads - multipliers - 32;

/// The types of a and b, and which dimension of b[k, n] is contiguous. In FP8 that is k, as it always is in a.
enum class Factors : unsigned char { none, bf16_k_major, bf16_n_major, e4m3_e4m3, e5m2_e4m3 };

struct Shared {
  unsigned char a[stages][tile_rows * line_bytes];
  unsigned char b[stages][tile_columns * line_bytes];
  unsigned char tile[tile_rows][tile_columns * 2];
  unsigned long long loaded[stages], used[stages], written, finished;  ///< Barriers: full and empty, twice.
};

/// A CUtensorMap.
struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

struct FactorPair {
  TensorMap a, b;
  int steps;
};

/// first.a * first.b * the scales + second.a * second.b.
struct Product {
  FactorPair first, second;
  const float* scales[2];
  int rows;
  int columns;  ///< Of one part, if the result is read as two halves.
  int band;     ///< How many clusters' rows are walked together, column by column, so that they stay in the L2 cache.
};

struct ChainOperands {
  static constexpr int most = 24;

  void* operands[most];
  float* measure;  ///< Zeros, for the largest magnitude or the sum of each column.
};

/// exp(logit - shift), for the logits of one row in one tile, add up to `sum`.
struct alignas(8) TileSum {
  float shift;
  float sum;
};

struct ExponentialOperands {
  const int* targets;
  void* exponentials;  ///< bf16 [rows, columns].
  TileSum* sums;       ///< [rows, tiles across].
  float* chosen;       ///< The logit of each row's target.
  int classes;
};

}  // namespace troupe::cuda::hopper
