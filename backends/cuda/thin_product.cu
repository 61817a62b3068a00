// A product of a few rows takes as long as reading its weights, so all that counts is to keep the memory busy. A block
// has few columns, so that even a narrow layer has work for each SM, and it starts while earlier kernels still run.
// One block for each SM, looping over the columns, measures slower. So does computing the norm of x in each block.

#include "backends/cuda/tensor_cores.cuh"
#include "backends/cuda/thin_product.hpp"

namespace troupe::cuda {
namespace {

constexpr int most_thin_rows = 8;
constexpr int thin_columns = 8;  ///< Of the result, for each block. Its warps share out the terms of their sums.
constexpr int thin_warps = 16;
constexpr int thin_loads = 4;  ///< Of 16 bytes of weights, which a thread has under way at once.

/// y[rows, columns] = x[rows, terms] times the transpose of weights[columns, terms], plus any bias and addend.
template <class Result>
struct ThinProduct {
  const BFloat16* x;
  const BFloat16* weights;
  const BFloat16* bias;
  const Result* addend;
  Result* y;
  int rows, columns, terms;
  Index x_stride, weights_stride, y_stride;
  bool weights_change;  ///< Else the first of them are read while earlier kernels still run.
};

/// Left to itself, the compiler makes room for more blocks by keeping fewer loads under way, which is slower.
template <class Result>
__global__ void __launch_bounds__(thin_warps* warp, 2) multiply_thin(ThinProduct<Result> p) {
  const int first_column = static_cast<int>(blockIdx.x) * thin_columns;
  const BFloat16* const weights = p.weights + (min(first_column + quad(), p.columns - 1) * p.weights_stride);
  const BFloat16* const x = p.x + (quad() * p.x_stride);
  constexpr int stretch = 32 * thin_loads;
  const auto share = static_cast<int>(threadIdx.x / warp);
  int start = share * stretch;
  const auto term = [&](int i) { return start + (32 * i) + (8 * place_in_quad()); };
  uint4 of_weights[thin_loads];
  const auto fetch_weights = [&] {
#pragma unroll
    for (int i = 0; i < thin_loads; ++i)  // As a stream, so that they push nothing else out of the caches.
      of_weights[i] = term(i) < p.terms ? __ldcs(reinterpret_cast<const uint4*>(weights + term(i))) : uint4{};
  };
  if (p.weights_change) await_earlier_kernels();
  fetch_weights();
  await_earlier_kernels();  // For x. A second wait costs nothing.

  Fragment sums;
#pragma unroll 1
  while (true) {
    uint4 of_x[thin_loads];
#pragma unroll
    for (int i = 0; i < thin_loads; ++i) of_x[i] = load_if(term(i) < p.terms && quad() < p.rows, x + term(i));
#pragma unroll
    for (int i = 0; i < thin_loads; ++i) sums.add_product(of_weights[i], uint4{}, of_x[i]);
    start += thin_warps * stretch;
    if (start >= p.terms) break;
    fetch_weights();
  }

  __shared__ float of_warps[thin_warps][most_thin_rows][thin_columns];
  for (int j = 0; j < 2; ++j) of_warps[share][(2 * place_in_quad()) + j][quad()] = sums.at[0][j];
  const auto row = static_cast<int>(threadIdx.x / thin_columns);
  const int column = first_column + static_cast<int>(threadIdx.x % thin_columns);
  const Index place = (row * p.y_stride) + column;
  const bool writes = row < p.rows && column < p.columns;
  float total = writes && p.bias != nullptr ? static_cast<float>(p.bias[column]) : 0;
  if (writes && p.addend != nullptr) total += static_cast<float>(p.addend[place]);
  __syncthreads();
  if (!writes) return;
  for (const auto& part : of_warps) total += part[row][column - first_column];
  p.y[place] = static_cast<Result>(total);
}

template <class Result>
Kernel make_thin_product(const Matmul& op, const Operands& operands, const Context& context) {
  return {[=, &context, x = operands.inputs[0], weights = operands.inputs[1]](const Addresses& at) {
    const ThinProduct<Result> p{.x = at.input<BFloat16>(0),
                                .weights = at.input<BFloat16>(1),
                                .bias = op.bias ? at.input<BFloat16>(2) : nullptr,
                                .addend = op.addend ? at.input<Result>(at.inputs.size() - 1) : nullptr,
                                .y = at.output<Result>(0),
                                .rows = static_cast<int>(x.shape[0]),
                                .columns = static_cast<int>(weights.shape[1]),
                                .terms = static_cast<int>(x.shape[1]),
                                .x_stride = x.strides[0],
                                .weights_stride = weights.strides[1],
                                .y_stride = operands.outputs[0].strides[0],
                                .weights_change = !operands.is_unchanging(1)};
    launch_early(context, multiply_thin<Result>, divide_up(p.columns, thin_columns), thin_warps * warp, p);
  }};
}

}  // namespace

bool is_thin(const Operands& operands) {
  const View& x = operands.inputs[0];
  const View& weights = operands.inputs[1];
  if (x.rank() != 2 || x.dtype != DType::bf16 || x.shape[0] > most_thin_rows) return false;
  const auto in_packs = [](const View& view, int terms) {
    return view.shape[terms] % 8 == 0 && view.strides[terms] == 1 && view.offset % 8 == 0 &&
           (view.shape[1 - terms] == 1 || view.strides[1 - terms] % 8 == 0);
  };
  const bool fills_gpu = x.shape[1] <= 16 * weights.shape[1];  // A few long sums would not.
  return in_packs(x, 1) && in_packs(weights, 0) && fills_gpu && weights.shape[1] < (1 << 26);
}

Kernel thin_product(const Matmul& op, const Operands& operands, Context& context) {
  return operands.outputs[0].dtype == DType::f32 ? make_thin_product<float>(op, operands, context)
                                                 : make_thin_product<BFloat16>(op, operands, context);
}

}  // namespace troupe::cuda
