#include <cfloat>

#include "backends/cuda/device.cuh"

namespace troupe::cuda {
namespace {

template <class T>
__device__ float exponential(float x) {
  return std::is_same_v<T, float> ? expf(x) : __expf(x);
}

/// `Threads` threads take a row. The first pass keeps a running maximum and sum, and the second, which finds the row in
/// the L2 cache, writes the gradient.
template <class T, int N, int Threads>
__global__ void __launch_bounds__(Threads == warp ? 128 : Threads)
    classify(const T* logits, const int* targets, float* losses, T* gradient, Index rows, int width, int classes) {
  const Index row = thread_index() / Threads;
  if (row >= rows) return;
  logits += row * width;
  const int first = static_cast<int>(threadIdx.x % Threads) * N;
  const int target = targets[row];
  const float chosen = target >= 0 && target < classes ? static_cast<float>(logits[target]) : NAN;

  float largest = -FLT_MAX;
  float sum = 0;
#pragma unroll 4
  for (int i = first; i < classes; i += Threads * N) {
    const auto pack = load<N>(logits + i);
    float values[N];
    const float before = largest;
#pragma unroll
    for (int j = 0; j < N; ++j) largest = fmaxf(largest, values[j] = i + j < classes ? pack[j] : -INFINITY);
    sum *= exponential<T>(before - largest);
#pragma unroll
    for (int j = 0; j < N; ++j) sum += exponential<T>(values[j] - largest);
  }
  const float shift = combine_all<Threads>(largest, Larger());
  const float total = combine_all<Threads>(sum * exponential<T>(largest - shift), Plus());
  if (first == 0) losses[row] = target < 0 ? 0 : logf(total) - (chosen - shift);
  if (gradient == nullptr) return;

  __syncwarp();  // All have read the target's logit.
  const float share = 1 / total;
#pragma unroll 4
  for (int i = first; i < width; i += Threads * N) {
    const auto pack = load<N>(logits + i);
    float values[N];
#pragma unroll
    for (int j = 0; j < N; ++j) {
      values[j] = target < 0 || i + j >= classes
                      ? 0
                      : (exponential<T>(pack[j] - shift) * share) - (i + j == target ? 1.F : 0.F);
    }
    store(values, gradient + (row * width) + i);
  }
}

template <class T, int N>
Kernel make(const CrossEntropy& op, const Operands& operands, Context& context) {
  const Index rows = operands.inputs[0].shape[0];
  const int width = static_cast<int>(operands.inputs[0].shape[1]);
  const bool wide = width > 2048;
  return {[=, &context](const Addresses& at) {
    launch(context, wide ? classify<T, N, 1024> : classify<T, N, warp>, wide ? rows : divide_up(rows, 128 / warp),
           wide ? 1024 : 128, at.input<T>(0), at.input<int>(1), at.output<float>(0), at.output<T>(1), rows, width,
           static_cast<int>(op.classes));
  }};
}

}  // namespace

Kernel cross_entropy(const CrossEntropy& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_TYPE_AND_PACK(make, operands.inputs[0].shape[1]);
}

}  // namespace troupe::cuda
