#include <troupe/core/error.hpp>

#include "kernels.hpp"

namespace {

constexpr int threads = 256;

__global__ void snake(const float* x, const float* alpha, float* y, std::int64_t size, std::int64_t channels) {
  const std::int64_t i = (std::int64_t{blockIdx.x} * threads) + threadIdx.x;
  if (i < size) y[i] = snake_of(x[i], alpha[i % channels]);
}

/// One block takes the boxes in turn, and its threads share out those that each might suppress.
__global__ void suppress(const Box* boxes, bool* kept, std::int64_t count, float overlap) {
  for (std::int64_t j = threadIdx.x; j < count; j += threads) kept[j] = true;
  for (std::int64_t i = 0; i < count; ++i) {
    __syncthreads();
    if (!kept[i]) continue;
    for (std::int64_t j = i + 1 + threadIdx.x; j < count; j += threads) {
      if (boxes[i].overlaps(boxes[j], overlap)) kept[j] = false;
    }
  }
}

template <class... Parameters>
void launch(const troupe::KernelCall& call, void (*kernel)(Parameters...), std::int64_t blocks,
            std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  const cudaError_t status = cudaLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers, 0,
                                              static_cast<cudaStream_t>(call.stream));
  if (status != cudaSuccess) throw troupe::Error(cudaGetErrorString(status));
}

}  // namespace

void snake_on_cuda(const troupe::KernelCall& call) {
  const std::int64_t size = call.input_types[0].size();
  launch(call, snake, (size + threads - 1) / threads, call.input<float>(0), call.input<float>(1), call.output<float>(0),
         size, call.input_types[1].size());
}

void suppress_on_cuda(const troupe::KernelCall& call, float overlap) {
  launch(call, suppress, 1, call.input<Box>(0), call.output<bool>(0), call.output_types[0].size(), overlap);
}
