#include <cfloat>
#include <numbers>

#include "backends/cuda/device.cuh"

namespace troupe::cuda {
namespace {

// Only an SM of the largest GPUs holds two blocks of 1024 threads, and asking more of another does not compile.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
constexpr int resident_blocks = 2;
#else
constexpr int resident_blocks = 1;
#endif

/// For bf16, one instruction is exact enough.
template <class T>
__device__ float exponential(float x) {
  if (std::is_same_v<T, float>) return expf(x);
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * std::numbers::log2e_v<float>));
  return x;
}

/// `Threads` threads take a row. The first pass keeps a running maximum and sum, and the second, which finds the row in
/// the L2 cache, writes the gradient.
template <class T, int N, int Threads>
__global__ void __launch_bounds__(Threads == warp ? 128 : Threads, resident_blocks)
    classify(const T* logits, const int* targets, float* losses, T* gradient, float* scales, Index rows, int width,
             int classes) {
  const Index row = thread_index() / Threads;
  if (row >= rows) return;
  logits += row * width;
  const int first = static_cast<int>(threadIdx.x % Threads) * N;
  const int target = targets[row];
  const float chosen = target >= 0 && target < classes ? static_cast<float>(logits[target]) : NAN;

  // Only the rare pack with the target or with padding is looked at element by element.
  const auto read = [&](int i, float (&values)[N]) {
    const auto pack = load<N>(logits + i);
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] = pack[j];
    if (i + N <= classes) return;
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] = i + j < classes ? values[j] : -INFINITY;
  };

  float largest = -FLT_MAX;
  float sum = 0;
#pragma unroll 2
  for (int i = first; i < classes; i += Threads * N) {
    float values[N];
    read(i, values);
    const float before = largest;
#pragma unroll
    for (int j = 0; j < N; ++j) largest = fmaxf(largest, values[j]);
    sum *= exponential<T>(before - largest);
#pragma unroll
    for (int j = 0; j < N; ++j) sum += exponential<T>(values[j] - largest);
  }
  const float shift = combine_all<Threads>(largest, Larger());
  const float total = combine_all<Threads>(sum * exponential<T>(largest - shift), Plus());
  if (first == 0) losses[row] = target < 0 ? 0 : logf(total) - (chosen - shift);
  if (first == 0 && scales != nullptr) scales[row] = 1;
  if (gradient == nullptr) return;

  __syncwarp();  // All have read the target's logit.
  const float share = 1 / total;
#pragma unroll 2
  for (int i = first; i < width; i += Threads * N) {
    float values[N];
    read(i, values);
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] = exponential<T>(values[j] - shift) * share;
    if (target < 0 || (target >= i && target < i + N)) {
#pragma unroll
      for (int j = 0; j < N; ++j) values[j] = target < 0 ? 0 : values[j] - (i + j == target ? 1.F : 0.F);
    }
    store(values, gradient + (row * width) + i);
  }
}

template <class T, int N>
Kernel make_cross_entropy(const CrossEntropy& op, const Operands& operands, Context& context) {
  const Index rows = operands.inputs[0].shape[0];
  const int width = static_cast<int>(operands.inputs[0].shape[1]);
  const bool wide = width > 2048;
  return {[=, &context](const Addresses& at) {
    launch(context, wide ? classify<T, N, 1024> : classify<T, N, warp>, wide ? rows : divide_up(rows, 128 / warp),
           wide ? 1024 : 128, at.input<T>(0), at.input<int>(1), at.output<float>(0), at.output<T>(1),
           at.output<float>(2), rows, width, static_cast<int>(op.classes));
  }};
}

}  // namespace

Kernel cross_entropy(const CrossEntropy& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_TYPE_AND_PACK(make_cross_entropy, operands.inputs[0].shape[1]);
}

}  // namespace troupe::cuda
