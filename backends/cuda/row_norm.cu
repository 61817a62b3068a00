// Layer and RMS normalisation. A group of threads holds a row in registers, so memory is read once and written once. In
// the backward pass each group takes many rows, and keeps its sums for the weight and the bias in registers too.

#include "backends/cuda/columns.cuh"

namespace troupe::cuda {
namespace {

constexpr int norm_threads = 256;
constexpr int norm_pack = 8;

/// The calling thread's share of a row: `Packs` packs, of which the last ones may lie beyond the row's end.
template <int Threads, int Packs>
struct Share {
  int width;

  __device__ static int column(int p) { return ((p * Threads) + static_cast<int>(threadIdx.x % Threads)) * norm_pack; }

  template <class T>
  __device__ void read(const T* row, Pack<T, norm_pack> (&packs)[Packs]) const {
#pragma unroll
    for (int p = 0; p < Packs; ++p)
      packs[p] = row != nullptr && column(p) < width ? load<norm_pack>(row + column(p)) : Pack<T, norm_pack>{};
  }

  /// Starts a row on its way into the L2 cache, which takes no registers.
  template <class T>
  __device__ void prefetch(const T* row) const {
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      if (column(p) < width) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + column(p)));
    }
  }

  /// The row's mean of `term(p, j)`.
  template <class Term>
  __device__ float mean(Term term) const {
    float sum = 0;
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      if (column(p) >= width) continue;
#pragma unroll
      for (int j = 0; j < norm_pack; ++j) sum += term(p, j);
    }
    return combine_all<Threads>(sum, Plus()) / static_cast<float>(width);
  }

  template <class T, class Value>
  __device__ void write(T* row, Value value) const {
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      float values[norm_pack];
#pragma unroll
      for (int j = 0; j < norm_pack; ++j) values[j] = value(p, j);
      if (column(p) < width) store(values, row + column(p));
    }
  }
};

struct Rows {
  Index count;
  int width;
  bool centred;
};

template <class T, int Threads, int Packs>
__global__ void __launch_bounds__(norm_threads)
    normalize_rows(const T* x, const float* weight, const float* bias, T* y, float2* saved, Rows rows, float eps) {
  await_earlier_kernels();
  const Index row = thread_index() / Threads;
  if (row >= rows.count) return;
  const Share<Threads, Packs> share{rows.width};
  Pack<T, norm_pack> values[Packs];
  share.read(x + (row * rows.width), values);
  const float mean = rows.centred ? share.mean([&](int p, int j) { return values[p][j]; }) : 0;
  const float scale =
      rsqrtf(share.mean([&](int p, int j) { return (values[p][j] - mean) * (values[p][j] - mean); }) + eps);
  Pack<float, norm_pack> weights[Packs];
  Pack<float, norm_pack> biases[Packs];
  share.read(weight, weights);
  share.read(bias, biases);
  share.write(y + (row * rows.width),
              [&](int p, int j) { return fmaf((values[p][j] - mean) * scale, weights[p][j], biases[p][j]); });
  if (threadIdx.x % Threads == 0) saved[row] = {mean, scale};
}

/// Adds up the sums of a block's groups, in their order, into the block's row of the scratch memory.
template <int Threads, int Packs>
__device__ void leave_sums(const Share<Threads, Packs>& share, const float (&sums)[Packs][norm_pack], float* to) {
  if constexpr (Threads == norm_threads) {
    share.write(to, [&](int p, int j) { return sums[p][j]; });
  } else {
    __shared__ alignas(16) float shared[norm_threads / Threads][Threads * Packs * norm_pack];
    __syncthreads();
    share.write(shared[threadIdx.x / Threads], [&](int p, int j) { return sums[p][j]; });
    __syncthreads();
    for (int column = static_cast<int>(threadIdx.x); column < share.width; column += norm_threads) {
      float total = 0;
      for (const auto& group : shared) total += group[column];
      to[column] = total;
    }
  }
}

template <class T, int Threads, int Packs>
__global__ void __launch_bounds__(norm_threads)
    spread_rows(const T* dy, const T* x, const float* weight, const float2* saved, const T* addend, T* dx,
                float* scratch, Rows rows) {
  const Share<Threads, Packs> share{rows.width};
  Pack<float, norm_pack> weights[Packs];
  share.read(weight, weights);
  float d_weight[Packs][norm_pack]{};
  float d_bias[Packs][norm_pack]{};
  const Index stride = Index{gridDim.x} * (norm_threads / Threads);
  for (Index row = thread_index() / Threads; row < rows.count; row += stride) {
    const Index offset = row * rows.width;
    Pack<T, norm_pack> g[Packs];
    Pack<T, norm_pack> values[Packs];
    Pack<T, norm_pack> more[Packs];
    share.read(dy + offset, g);
    share.read(x + offset, values);
    share.read(addend != nullptr ? addend + offset : nullptr, more);
    const float2 moments = saved[row];
    if (row + stride < rows.count) {  // The sums leave registers for too few warps to keep the memory busy.
      const Index next = offset + (stride * rows.width);
      share.prefetch(dy + next);
      share.prefetch(x + next);
      if (addend != nullptr) share.prefetch(addend + next);
    }
    const auto normalised = [&](int p, int j) { return (values[p][j] - moments.x) * moments.y; };
    const float slope = share.mean([&](int p, int j) {
      d_weight[p][j] += g[p][j] * normalised(p, j);
      d_bias[p][j] += g[p][j];
      return g[p][j] * weights[p][j] * normalised(p, j);
    });
    const float shift = rows.centred ? share.mean([&](int p, int j) { return g[p][j] * weights[p][j]; }) : 0;
    share.write(dx + offset, [&](int p, int j) {
      return fmaf((g[p][j] * weights[p][j]) - fmaf(normalised(p, j), slope, shift), moments.y, more[p][j]);
    });
  }
  leave_sums(share, d_weight, scratch + (Index{2} * blockIdx.x * rows.width));
  leave_sums(share, d_bias, scratch + (((Index{2} * blockIdx.x) + 1) * rows.width));
}

template <class T, int Threads, int Packs>
Kernel make_norm(const RowNorm& op, const Rows& rows, Context& context) {
  return {[=, &context, eps = op.eps](const Addresses& at) {
    launch_early(context, normalize_rows<T, Threads, Packs>, divide_up(rows.count * Threads, norm_threads),
                 norm_threads, at.input<T>(0), at.input<float>(1), at.input<float>(2), at.output<T>(0),
                 at.output<float2>(1), rows, eps);
  }};
}

template <class T, int Threads, int Packs>
Kernel make_norm(const RowNormGradient& /*op*/, const Rows& rows, Context& context) {
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &resident, reinterpret_cast<const void*>(spread_rows<T, Threads, Packs>), norm_threads, 0));
  const int blocks = static_cast<int>(std::min<Index>(divide_up(rows.count * Threads, Index{2} * norm_threads),
                                                      Index{resident} * context.properties().multiProcessorCount));
  const auto run = [=, &context](const Addresses& at) {
    launch(context, spread_rows<T, Threads, Packs>, blocks, norm_threads, at.input<T>(0), at.input<T>(1),
           at.input<float>(2), at.input<float2>(3), at.input<T>(4), at.output<T>(0), static_cast<float*>(at.scratch),
           rows);
    finish_columns<2>(context, at.scratch, 1, blocks, rows.width,
                      WriteTotals<float, 2>{{at.output<float>(1), at.output<float>(2)}});
  };
  return {run, sizeof(float) * 2 * blocks * rows.width};
}

template <class T, class Norm>
Kernel for_width(const Norm& op, const View& x, Context& context) {
  const Rows rows{x.shape[0], static_cast<int>(x.shape[1]), op.centred};
  if (rows.width <= warp * norm_pack) return make_norm<T, warp, 1>(op, rows, context);
  if (rows.width <= warp * norm_pack * 3) return make_norm<T, warp, 3>(op, rows, context);
  if (rows.width <= norm_threads * norm_pack) return make_norm<T, norm_threads, 1>(op, rows, context);
  return make_norm<T, norm_threads, 4>(op, rows, context);
}

template <class Norm>
Kernel for_type(const Norm& op, const View& x, Context& context) {
  return x.dtype == DType::f32 ? for_width<float>(op, x, context) : for_width<BFloat16>(op, x, context);
}

}  // namespace

Kernel row_norm(const RowNorm& op, const Operands& operands, Context& context) {
  return for_type(op, operands.inputs[0], context);
}

Kernel row_norm_gradient(const RowNormGradient& op, const Operands& operands, Context& context) {
  return for_type(op, operands.inputs[0], context);
}

}  // namespace troupe::cuda
