#include "backends/cuda/jit.hpp"

#include <fmt/format.h>

#include "backends/cuda/disk_cache.hpp"

namespace troupe::cuda {

const void* compile_kernel(const Source& source, Context& context) {
  const cudaDeviceProp& gpu = context.properties();
  const int architecture = (10 * gpu.major) + gpu.minor;
  const std::string key = fmt::format("{}\n{}", describe_arithmetic(gpu), source.describe(architecture));
  const auto library = context.remembered<CUlib_st>(key, [&] {
    std::optional<std::string> binary = recall(key);
    if (!binary) memorize(key, binary.emplace(source.compile(architecture)));
    return own(cudaLibraryLoadData, cudaLibraryUnload, binary->data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U);
  });
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryEnumerateKernels(&kernel, 1, library.get()));
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));  // Loads it now, and not in the middle of a capture.
  return kernel;
}

}  // namespace troupe::cuda
