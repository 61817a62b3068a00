#include "backends/cuda/device.cuh"
#include "backends/cuda/digest.hpp"
#include "troupe/core/detail/hash.hpp"

namespace troupe::cuda {
namespace {

constexpr int digest_threads = 256;

/// A sum of integers is the same in any order, so the threads need none.
__global__ void sum_hashes(const std::uint32_t* words, Index count, unsigned long long* sum) {
  std::uint64_t total = 0;
  for (Index i = thread_index(); i < count; i += Index{gridDim.x} * blockDim.x) {
    total += detail::derive(static_cast<std::uint64_t>(i), std::uint64_t{words[i]});
  }
  total = combine_all<warp>(total, [](std::uint64_t a, std::uint64_t b) { return a + b; });
  if (threadIdx.x % warp == 0) atomicAdd(sum, total);
}

}  // namespace

void add_digest(const Context& context, std::span<const float> values, void* sum) {
  if (values.empty()) return;
  const Index most_blocks = Index{8} * context.properties().multiProcessorCount;
  launch(context, sum_hashes, std::min(divide_up(std::ssize(values), digest_threads), most_blocks), digest_threads,
         reinterpret_cast<const std::uint32_t*>(values.data()), std::ssize(values),
         static_cast<unsigned long long*>(sum));
}

}  // namespace troupe::cuda
