#pragma once

// Walking a tall matrix so that each thread stays in its own few columns. It keeps what belongs to them, such as a
// channel's mean or a running sum, in registers. Sums are added in a fixed order, without atomics.

#include <bit>

#include "backends/cuda/device.cuh"

namespace troupe::cuda {

/// Cuts each of `matrices` matrices into tiles: blockIdx.x picks the columns, y a chunk of rows, and z the matrix.
struct Tiling {
  static constexpr int threads = 256;

  Index rows;
  int columns;
  int across;  ///< Threads side by side.
  int chunks;
  int strips;
  int matrices;

  /// Two blocks on each SM, with several packs in flight for each thread, saturate the memory and leave few partial
  /// sums.
  Tiling(Index rows, Index columns, int pack, const Context& context, Index matrices = 1)
      : rows(rows),
        columns(static_cast<int>(columns)),
        across(static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(columns / pack), warp))),
        strips(static_cast<int>(divide_up(columns / pack, across))),
        matrices(static_cast<int>(matrices)) {
    const Index wanted = Index{2} * context.properties().multiProcessorCount / (strips * matrices);
    chunks = static_cast<int>(std::max<Index>(1, std::min(wanted, rows / (2 * threads / across))));
  }

  dim3 grid() const { return dim3(strips, chunks, matrices); }
  dim3 block() const { return dim3(across, threads / across); }

  /// For K partial sums of each column.
  std::size_t scratch_bytes(int k) const { return sizeof(float) * matrices * chunks * k * columns; }

  /// The first of the calling thread's N columns, which may lie beyond the last.
  template <int N>
  __device__ int column() const {
    return static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x) * N;
  }

  /// Calls `use(offset, fetch(offset))` for the calling thread's pack in each of its rows, with `Ahead` fetches in
  /// flight. A pass that follows another over the same matrix goes `backwards`, to find its first rows in the L2 cache.
  template <int N, int Ahead, class Fetch, class Use>
  __device__ void for_rows(bool backwards, Fetch fetch, Use use) const {
    if (column<N>() >= columns) return;
    const Index stride = Index{chunks} * blockDim.y;
    const Index first = (Index{blockIdx.y} * blockDim.y) + threadIdx.y;
    const Index step = (backwards ? -stride : stride) * columns;
    Index offset = (((blockIdx.z * rows) + (backwards ? rows - 1 - first : first)) * columns) + column<N>();
    Index row = first;
    for (; row + ((Ahead - 1) * stride) < rows; row += Ahead * stride, offset += Ahead * step) {
      decltype(fetch(offset)) fetched[Ahead];
#pragma unroll
      for (int a = 0; a < Ahead; ++a) fetched[a] = fetch(offset + (a * step));
#pragma unroll
      for (int a = 0; a < Ahead; ++a) use(offset + (a * step), fetched[a]);
    }
    for (; row < rows; row += stride, offset += step) use(offset, fetch(offset));
  }

  /// Adds up the block's sums for each of its columns, and leaves them in the scratch memory.
  template <int K, int N>
  __device__ void leave_partial_sums(const float (&sums)[K][N], float* scratch) const {
    __shared__ float shared[K][threads * N];
    const int width = across * N;
    const int thread = static_cast<int>((threadIdx.y * blockDim.x) + threadIdx.x);
#pragma unroll
    for (int k = 0; k < K; ++k) {
#pragma unroll
      for (int j = 0; j < N; ++j) shared[k][(thread * N) + j] = sums[k][j];
    }
    __syncthreads();
    for (int i = thread; i < K * width; i += threads) {
      const int k = i / width;
      const int mine = static_cast<int>(blockIdx.x * width) + (i % width);
      float sum = 0;
      for (int at = i % width; at < threads * N; at += width) sum += shared[k][at];
      if (mine < columns) scratch[(((((Index{blockIdx.z} * chunks) + blockIdx.y) * K) + k) * columns) + mine] = sum;
    }
  }
};

template <int K>
struct Totals {
  float sums[K];
};

/// A warp for each column; the 8 of a block share the sectors that they load.
template <int K, class Finish>
__global__ void finish_columns_kernel(const float* scratch, int chunks, int columns, Finish finish) {
  const int column = static_cast<int>(thread_index() / warp);
  if (column >= columns) return;
  scratch += (Index{blockIdx.y} * chunks * K * columns) + column;
  Totals<K> totals{};
#pragma unroll 4
  for (int chunk = static_cast<int>(threadIdx.x % warp); chunk < chunks; chunk += warp) {
#pragma unroll
    for (int k = 0; k < K; ++k) totals.sums[k] += scratch[((Index{chunk} * K) + k) * columns];
  }
#pragma unroll
  for (int k = 0; k < K; ++k) totals.sums[k] = combine_all<warp>(totals.sums[k], Plus());
  if (threadIdx.x % warp == 0) finish((Index{blockIdx.y} * columns) + column, totals);
}

/// Adds the partial sums [matrices, chunks, K, columns], and calls `finish(matrix * columns + column, totals)` on the
/// device.
template <int K, class Finish>
void finish_columns(const Context& context, const void* scratch, int matrices, int chunks, int columns, Finish finish) {
  launch(context, finish_columns_kernel<K, Finish>, dim3(divide_up(columns, 8), matrices), 8 * warp,
         static_cast<const float*>(scratch), chunks, columns, finish);
}

/// A `finish` that writes each of the K totals to an array of its own.
template <class T, int K>
struct WriteTotals {
  T* to[K];

  __device__ void operator()(Index i, const Totals<K>& totals) const {
#pragma unroll
    for (int k = 0; k < K; ++k) {
      if (to[k] != nullptr) to[k][i] = static_cast<T>(totals.sums[k]);
    }
  }
};

}  // namespace troupe::cuda
