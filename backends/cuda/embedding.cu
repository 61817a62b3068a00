#include "backends/cuda/device.cuh"

namespace troupe::cuda {
namespace {

constexpr int embedding_threads = 256;

struct Table {
  Index rows;  ///< That are looked up.
  Index count;
  Index width;
};

/// A warp for each row.
template <class Weight, class T>
__global__ void look_up(const int* indices, const Weight* weight, T* y, Table table) {
  const Index row = thread_index() / warp;
  if (row >= table.rows) return;
  const Index index = indices[row];
#pragma unroll 8
  for (Index i = threadIdx.x % warp; i < table.width; i += warp) {
    y[(row * table.width) + i] =
        static_cast<T>(index >= 0 && index < table.count ? static_cast<float>(weight[(index * table.width) + i]) : NAN);
  }
}

template <class T>
__device__ void add_row(const T* dy, float* sums, const Table& table, Index row, Index index) {
  if (index < 0 || index >= table.count) return;
#pragma unroll 8
  for (Index i = threadIdx.x % warp; i < table.width; i += warp)
    atomicAdd(sums + (index * table.width) + i, static_cast<float>(dy[(row * table.width) + i]));
}

/// A warp for each row, in whatever order they come.
template <class T>
__global__ void scatter(const T* dy, const int* indices, float* sums, Table table) {
  if (const Index row = thread_index() / warp; row < table.rows) add_row(dy, sums, table, row, indices[row]);
}

/// Each warp looks through all indices for those that are its own, so every sum is one thread's, in the rows' order.
template <class T>
__global__ void scatter_in_order(const T* dy, const int* indices, float* sums, Table table) {
  const unsigned warps = gridDim.x * embedding_threads / warp;
  for (Index first = 0; first < table.rows; first += warp) {
    const Index row = first + (threadIdx.x % warp);
    const int index = row < table.rows ? indices[row] : -1;
    for (unsigned mine = __ballot_sync(all_lanes, index >= 0 && index % warps == thread_index() / warp); mine != 0;
         mine &= mine - 1) {
      const int lane = __ffs(static_cast<int>(mine)) - 1;
      add_row(dy, sums, table, first + lane, __shfl_sync(all_lanes, index, lane));
    }
  }
}

template <class Weight, class T>
Kernel embedding_forward(const Table& table, Context& context) {
  return {[=, &context](const Addresses& at) {
    launch(context, look_up<Weight, T>, divide_up(table.rows * warp, embedding_threads), embedding_threads,
           at.input<int>(0), at.input<Weight>(1), at.output<T>(0), table);
  }};
}

template <class T>
Kernel embedding_backward(const Table& table, Context& context) {
  return {[=, &context, bytes = table.count * table.width * sizeof(float)](const Addresses& at) {
    auto* const sums = at.output<float>(0);
    const auto* const addend = at.input<float>(2);
    if (addend == nullptr) check(cudaMemsetAsync(sums, 0, bytes, context.stream()));
    if (addend != nullptr && addend != sums)
      check(cudaMemcpyAsync(sums, addend, bytes, cudaMemcpyDeviceToDevice, context.stream()));
    const bool in_order = context.deterministic();
    const Index blocks = in_order ? context.properties().multiProcessorCount
                                  : std::max<Index>(1, divide_up(table.rows * warp, embedding_threads));
    launch(context, in_order ? scatter_in_order<T> : scatter<T>, blocks, embedding_threads, at.input<T>(0),
           at.input<int>(1), sums, table);
  }};
}

}  // namespace

Kernel embedding(const Embedding& /*op*/, const Operands& operands, Context& context) {
  const Table table{operands.inputs[0].size(), operands.inputs[1].shape[0], operands.inputs[1].shape[1]};
  const bool to_f32 = operands.outputs[0].dtype == DType::f32;
  if (operands.inputs[1].dtype == DType::f32) {
    return (to_f32 ? embedding_forward<float, float> : embedding_forward<float, BFloat16>)(table, context);
  }
  return (to_f32 ? embedding_forward<BFloat16, float> : embedding_forward<BFloat16, BFloat16>)(table, context);
}

Kernel embedding_gradient(const EmbeddingGradient& /*op*/, const Operands& operands, Context& context) {
  const Table table{operands.inputs[1].size(), operands.outputs[0].shape[0], operands.outputs[0].shape[1]};
  return operands.inputs[0].dtype == DType::f32 ? embedding_backward<float>(table, context)
                                                : embedding_backward<BFloat16>(table, context);
}

}  // namespace troupe::cuda
