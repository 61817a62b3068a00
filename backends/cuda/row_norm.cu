// Layer and RMS normalisation. A group of threads holds a row in registers, so memory is read once and written once. In
// the backward pass each group takes many rows, and keeps its sums for the weight and the bias in registers too.

#include "backends/cuda/columns.cuh"
#include "backends/cuda/magnitude.cuh"
#include "backends/cuda/row_norm.hpp"

namespace troupe::cuda {
namespace {

constexpr int norm_pack = 8;

/// Groups that are one warp share a block.
constexpr int norm_block(int group) { return group == warp ? 256 : group; }

/// The calling thread's share of a row: `Packs` packs, of which the last ones may lie beyond the row's end.
template <int Threads, int Packs>
struct Share {
  int width;
  Magnitude written;

  __device__ static int column(int p) { return ((p * Threads) + static_cast<int>(threadIdx.x % Threads)) * norm_pack; }

  template <class T>
  __device__ Pack<T, norm_pack> pack(const T* row, int p) const {
    return row != nullptr && column(p) < width ? load<norm_pack>(row + column(p)) : Pack<T, norm_pack>{};
  }

  template <class T>
  __device__ void read(const T* row, Pack<T, norm_pack> (&packs)[Packs]) const {
#pragma unroll
    for (int p = 0; p < Packs; ++p) packs[p] = pack(row, p);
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
  __device__ void write(T* row, Value value) {
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
      float values[norm_pack];
#pragma unroll
      for (int j = 0; j < norm_pack; ++j) values[j] = value(p, j);
      if (column(p) >= width) continue;
      const Pack<T, norm_pack> result = rounded<T>(values);
      store(result, row + column(p));
      if constexpr (std::is_same_v<T, BFloat16>) written.take(result);
    }
  }
};

struct Rows {
  Index count;
  int width;
  bool centred;
  unsigned* largest;  ///< Of the result, if that is wanted.
};

template <class T, int Threads, int Packs>
__global__ void __maxnreg__(Packs == 1 ? 32 : 128)
    normalize_rows(const T* x, const float* weight, const float* bias, T* y, float2* saved, Rows rows, float eps,
                   bool early) {
  await_earlier_kernels(early);
  const Index row = thread_index() / Threads;
  if (row >= rows.count) return;
  Share<Threads, Packs> share{rows.width};
  Pack<T, norm_pack> values[Packs];
  share.read(x + (row * rows.width), values);
  const float mean = rows.centred ? share.mean([&](int p, int j) { return values[p][j]; }) : 0;
  const float scale =
      rsqrtf(share.mean([&](int p, int j) { return (values[p][j] - mean) * (values[p][j] - mean); }) + eps);
  // The weights are loaded a pack at a time, which leaves registers for more rows in flight.
  Pack<float, norm_pack> weights;
  Pack<float, norm_pack> biases;
  share.write(y + (row * rows.width), [&](int p, int j) {
    if (j == 0) weights = share.pack(weight, p), biases = share.pack(bias, p);
    return fmaf((values[p][j] - mean) * scale, weights[j], biases[j]);
  });
  if (threadIdx.x % Threads == 0) saved[row] = {mean, scale};
  share.written.report(rows.largest);
}

/// Adds up the sums of a block's groups, in their order, into the block's row of the scratch memory.
template <int Threads, int Packs>
__device__ void leave_sums(Share<Threads, Packs>& share, const float (&sums)[Packs][norm_pack], float* to) {
  if constexpr (Threads > warp) {
    share.write(to, [&](int p, int j) { return sums[p][j]; });
  } else {
    __shared__ alignas(16) float shared[norm_block(Threads) / Threads][Threads * Packs * norm_pack];
    __syncthreads();
    share.write(shared[threadIdx.x / Threads], [&](int p, int j) { return sums[p][j]; });
    __syncthreads();
    for (int column = static_cast<int>(threadIdx.x); column < share.width; column += norm_block(Threads)) {
      float total = 0;
      for (const auto& group : shared) total += group[column];
      to[column] = total;
    }
  }
}

/// `Sums` is 2 for the gradients of weight and bias, and 3 for the sums of the result's columns too. With 0, as for a
/// frozen weight, a group has few registers, and takes one row.
template <class T, int Threads, int Packs, int Sums>
__global__ void __launch_bounds__(norm_block(Threads))
    spread_rows(const T* dy, const T* x, const float* weight, const float2* saved, const T* addend, T* dx,
                float* scratch, Rows rows) {
  Share<Threads, Packs> share{rows.width};
  Pack<float, norm_pack> weights[Packs];
  share.read(weight, weights);
  float d_weight[Packs][norm_pack]{};
  float d_bias[Packs][norm_pack]{};
  float of_result[Packs][norm_pack]{};
  const Index stride = Index{gridDim.x} * (norm_block(Threads) / Threads);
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
      const float result =
          fmaf((g[p][j] * weights[p][j]) - fmaf(normalised(p, j), slope, shift), moments.y, more[p][j]);
      of_result[p][j] += result;
      return result;
    });
  }
  share.written.report(rows.largest);
  if (Sums == 0) return;
  scratch += Index{Sums} * blockIdx.x * rows.width;
  leave_sums(share, d_weight, scratch);
  leave_sums(share, d_bias, scratch + rows.width);
  if (Sums == 3) leave_sums(share, of_result, scratch + (Index{2} * rows.width));
}

struct NormProblem {
  Rows rows;
  NormMeasure measure;
  std::size_t outputs;  ///< Without the measure's.

  Rows rows_at(const Addresses& at, const Context& context) const {
    if (measure != NormMeasure::largest_magnitude) return rows;
    check(cudaMemsetAsync(at.outputs.back(), 0, sizeof(float), context.stream()));
    return {rows.count, rows.width, rows.centred, static_cast<unsigned*>(at.outputs.back())};
  }
};

template <class T, int Threads, int Packs>
Kernel make_norm(const RowNorm& op, const NormProblem& problem, Context& context) {
  constexpr int block = norm_block(Threads);
  return {[=, &context, eps = op.eps](const Addresses& at) {
    launch_early(context, normalize_rows<T, Threads, Packs>, divide_up(problem.rows.count * Threads, block), block,
                 at.input<T>(0), at.input<float>(1), at.input<float>(2), at.output<T>(0), at.output<float2>(1),
                 problem.rows_at(at, context), eps, context.starts_early());
  }};
}

template <class T, int Threads, int Packs, int Sums>
Kernel make_gradient(const NormProblem& problem, Context& context) {
  constexpr int block = norm_block(Threads);
  constexpr auto kernel = spread_rows<T, Threads, Packs, Sums>;
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, reinterpret_cast<const void*>(kernel), block, 0));
  const Index all = divide_up(problem.rows.count * Threads, block);
  const Index at_once = Index{resident} * context.properties().multiProcessorCount;
  const auto blocks = static_cast<int>(Sums > 0 ? std::min(divide_up(all, 2), at_once) : all);
  const auto run = [=, &context](const Addresses& at) {
    launch(context, kernel, blocks, block, at.input<T>(0), at.input<T>(1), at.input<float>(2), at.input<float2>(3),
           at.input<T>(4), at.output<T>(0), static_cast<float*>(at.scratch), problem.rows_at(at, context));
    if constexpr (Sums > 0) {
      WriteTotals<float, Sums> totals{};
      for (std::size_t i = 1; i < problem.outputs; ++i) totals.to[i - 1] = at.output<float>(i);
      if (Sums == 3) totals.to[Sums - 1] = at.output<float>(problem.outputs);
      finish_columns<Sums>(context, at.scratch, 1, blocks, problem.rows.width, totals);
    }
  };
  return {run, sizeof(float) * Sums * blocks * problem.rows.width};
}

template <class T, int Threads, int Packs>
Kernel make_norm(const RowNormGradient& /*op*/, const NormProblem& problem, Context& context) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    if (problem.measure == NormMeasure::column_sums) return make_gradient<T, Threads, Packs, 3>(problem, context);
  }
  return (problem.outputs > 1 ? make_gradient<T, Threads, Packs, 2> : make_gradient<T, Threads, Packs, 0>)(problem,
                                                                                                           context);
}

template <class T, class Norm>
Kernel for_width(const Norm& op, const NormProblem& problem, Context& context) {
  const int width = problem.rows.width;
  if (width <= 256) return make_norm<T, warp, 1>(op, problem, context);
  if (width <= 768) return make_norm<T, warp, 3>(op, problem, context);
  if (width <= 1024) return make_norm<T, 128, 1>(op, problem, context);
  if (width <= 2048) return make_norm<T, 256, 1>(op, problem, context);
  if (width <= 4096) return make_norm<T, 256, 2>(op, problem, context);
  return make_norm<T, 256, 4>(op, problem, context);
}

template <class Norm>
Kernel for_type(const Norm& op, const Operands& operands, NormMeasure measure, Context& context) {
  const View& x = operands.inputs[0];
  const NormProblem problem{
      {x.shape[0], static_cast<int>(x.shape[1]), op.centred, nullptr}, measure, operands.outputs.size()};
  return x.dtype == DType::f32 ? for_width<float>(op, problem, context) : for_width<BFloat16>(op, problem, context);
}

}  // namespace

Kernel measuring_norm(const RowNormOp& op, const Operands& operands, NormMeasure measure, Context& context) {
  const auto* const forward = dynamic_cast<const RowNorm*>(&op);
  return forward != nullptr ? for_type(*forward, operands, measure, context)
                            : for_type(dynamic_cast<const RowNormGradient&>(op), operands, measure, context);
}

Kernel row_norm(const RowNorm& op, const Operands& operands, Context& context) {
  return for_type(op, operands, NormMeasure::none, context);
}

Kernel row_norm_gradient(const RowNormGradient& op, const Operands& operands, Context& context) {
  return for_type(op, operands, NormMeasure::none, context);
}

}  // namespace troupe::cuda
