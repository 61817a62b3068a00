#include "backends/cuda/columns.cuh"

namespace troupe::cuda {
namespace {

constexpr int block_threads = 256;

/// `Threads` threads add up each of `parts` parts of a row.
template <class T, int N, int Threads, class Result>
__global__ void sum_rows(const T* x, Result* sums, Index rows, Index width, int parts, bool squares) {
  const Index group = thread_index() / Threads;
  if (group >= rows * parts) return;
  x += group / parts * width;
  float sum = 0;
#pragma unroll 4
  for (Index i = ((group % parts * Threads) + (threadIdx.x % Threads)) * N; i < width;
       i += Index{parts} * Threads * N) {
    const auto pack = load<N>(x + i);
#pragma unroll
    for (int j = 0; j < N; ++j) sum += squares ? pack[j] * pack[j] : pack[j];
  }
  sum = combine_all<Threads>(sum, Plus());
  if (threadIdx.x % Threads == 0) sums[group] = static_cast<Result>(sum);
}

template <class T, int N>
__global__ void __launch_bounds__(Tiling::threads)
    sum_columns(const T* x, float* scratch, Tiling tiling, bool squares) {
  float sums[1][N]{};
  tiling.for_rows<N, 8>(
      true, [=](Index i) { return load<N>(x + i); },
      [&](Index /*i*/, const Pack<T, N>& pack) {
#pragma unroll
        for (int j = 0; j < N; ++j) sums[0][j] += squares ? pack[j] * pack[j] : pack[j];
      });
  tiling.leave_partial_sums(sums, scratch);
}

/// A key whose order is that of argmax: by value with NaN on top, and then by the earlier index.
template <class T>
__device__ std::uint64_t ranking(T value, Index index) {
  unsigned bits = 0;
  if constexpr (std::is_integral_v<T>) {
    bits = static_cast<unsigned>(value) ^ 0x80000000;
  } else {
    const float number = static_cast<float>(value) + 0.F;  // -0 becomes 0.
    bits = isnan(number) ? ~0U : __float_as_uint(number) ^ (number < 0 ? ~0U : 0x80000000);
  }
  return (std::uint64_t{bits} << 32) | ~static_cast<unsigned>(index);
}

/// A warp for each of `parts` parts of a line. Their totals are u64, which a second call combines.
template <class T, class Result>
__global__ void reduce_to_int(const T* x, Result* results, Index count, Index length, Index inner, int parts,
                              bool argmax) {
  const Index group = thread_index() / warp;
  const Index line = group / parts;
  if (line >= count) return;
  x += (line / inner * length * inner) + (line % inner);
  const auto combine = [=](std::uint64_t a, std::uint64_t b) { return argmax ? std::max(a, b) : a + b; };
  std::uint64_t total = 0;
#pragma unroll 8
  for (Index k = (group % parts * warp) + (threadIdx.x % warp); k < length; k += Index{parts} * warp) {
    if constexpr (std::is_same_v<T, std::uint64_t>) {
      total = combine(total, x[k]);
    } else {
      total = combine(total, argmax ? ranking(x[k * inner], k) : static_cast<unsigned>(static_cast<int>(x[k * inner])));
    }
  }
  total = combine_all<warp>(total, combine);
  if (threadIdx.x % warp == 0)
    results[group] = static_cast<Result>(argmax && std::is_same_v<Result, int> ? ~total : total);
}

template <class T>
Kernel make_int_reduction(Reduce::Kind kind, const Shape& shape, const Context& context) {
  const Index count = shape[0] * shape[2];
  // A few long lines, such as logits, are cut into parts.
  const int parts = static_cast<int>(std::max<Index>(1, std::min(shape[1] / 512, 4096 / count)));
  const auto run = [=, &context, argmax = kind == Reduce::Kind::argmax](const Addresses& at) {
    const Index blocks = divide_up(count * warp, block_threads);
    if (parts == 1) {
      return launch(context, reduce_to_int<T, int>, blocks, block_threads, at.input<T>(0), at.output<int>(0), count,
                    shape[1], shape[2], 1, argmax);
    }
    auto* const totals = static_cast<std::uint64_t*>(at.scratch);
    launch(context, reduce_to_int<T, std::uint64_t>, divide_up(count * parts * warp, block_threads), block_threads,
           at.input<T>(0), totals, count, shape[1], shape[2], parts, argmax);
    launch(context, reduce_to_int<std::uint64_t, int>, blocks, block_threads, totals, at.output<int>(0), count, parts,
           1, 1, argmax);
  };
  return {run, parts > 1 ? count * parts * sizeof(std::uint64_t) : 0};
}

template <class T, int N, class Result>
Kernel make_row_sums(bool squares, Index rows, Index width, const Context& context) {
  // A few long rows are cut into parts, to keep all SMs busy.
  const int parts = static_cast<int>(
      std::max<Index>(1, std::min(width / 16384, Index{4} * context.properties().multiProcessorCount / rows)));
  const auto run = [=, &context](const Addresses& at) {
    const T* const x = at.input<T>(0);
    auto* const sums = at.output<Result>(0);
    auto* const partial = static_cast<float*>(at.scratch);
    const auto blocks_of_warps = divide_up(rows * warp, block_threads);
    if (parts > 1) {
      launch(context, sum_rows<T, N, block_threads, float>, rows * parts, block_threads, x, partial, rows, width, parts,
             squares);
      launch(context, sum_rows<float, 1, warp, Result>, blocks_of_warps, block_threads, partial, sums, rows, parts, 1,
             false);
    } else if (width > 1024) {
      launch(context, sum_rows<T, N, block_threads, Result>, rows, block_threads, x, sums, rows, width, 1, squares);
    } else {
      launch(context, sum_rows<T, N, warp, Result>, blocks_of_warps, block_threads, x, sums, rows, width, 1, squares);
    }
  };
  return {run, parts > 1 ? rows * parts * sizeof(float) : 0};
}

template <class T, int N, class Result>
Kernel make_sums(bool squares, const Shape& shape, const Context& context) {
  if (shape[2] == 1) return make_row_sums<T, N, Result>(squares, shape[0], shape[1], context);
  const Index most_matrices = context.properties().maxGridSize[2];
  const Tiling tiling(shape[1], shape[2], N, context, std::min(shape[0], most_matrices));
  const auto run = [=, &context](const Addresses& at) {
    for (Index done = 0; done < shape[0]; done += most_matrices) {
      Tiling part = tiling;
      part.matrices = static_cast<int>(std::min(shape[0] - done, most_matrices));
      launch(context, sum_columns<T, N>, part.grid(), part.block(), at.input<T>(0) + (done * shape[1] * shape[2]),
             static_cast<float*>(at.scratch), part, squares);
      finish_columns<1>(context, at.scratch, part.matrices, part.chunks, part.columns,
                        WriteTotals<Result, 1>{{at.output<Result>(0) + (done * shape[2])}});
    }
  };
  return {run, tiling.scratch_bytes(1)};
}

template <class T, int N>
Kernel make_reduction(const Reduce& op, const Operands& operands, Context& context) {
  const Shape& shape = operands.inputs[0].shape;
  if (op.kind == Reduce::Kind::argmax) return make_int_reduction<T>(op.kind, shape, context);
  const auto maker = operands.outputs[0].dtype == DType::f32 ? make_sums<T, N, float> : make_sums<T, N, T>;
  return maker(op.kind == Reduce::Kind::sum_of_squares, shape, context);
}

}  // namespace

Kernel reduce(const Reduce& op, const Operands& operands, Context& context) {
  const View& x = operands.inputs[0];
  if (x.dtype == DType::i32) return make_int_reduction<int>(op.kind, x.shape, context);
  // Packs change the order of a sum, so where its result goes must have no say in them. Where x lies has one, so
  // every strategy keeps a tensor at the same offset from a multiple of 128.
  const bool packs = packs_of_8(x.shape[x.shape[2] == 1 ? 1 : 2], {.inputs = {x}});
  if (x.dtype == DType::f32)
    return (packs ? make_reduction<float, 8> : make_reduction<float, 1>)(op, operands, context);
  return (packs ? make_reduction<BFloat16, 8> : make_reduction<BFloat16, 1>)(op, operands, context);
}

}  // namespace troupe::cuda
