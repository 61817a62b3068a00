#include "backends/cuda/jit.hpp"

#include <fmt/ranges.h>

#include "backends/cuda/disk_cache.hpp"

namespace troupe::cuda {
namespace {

std::string compile(const std::string& source, const std::vector<const char*>& options) {
  const auto program = own(
      nvrtcCreateProgram, [](nvrtcProgram made) { nvrtcDestroyProgram(&made); }, source.c_str(), "generated.cu", 0,
      nullptr, nullptr);
  std::size_t size = 0;
  if (nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program.get(), &size));
    std::string log(size, '\0');
    check(nvrtcGetProgramLog(program.get(), log.data()));
    throw Error(fmt::format("NVRTC cannot compile a generated kernel: {}", log.c_str()));
  }
  check(nvrtcGetCUBINSize(program.get(), &size));
  std::string binary(size, '\0');
  check(nvrtcGetCUBIN(program.get(), binary.data()));
  return binary;
}

}  // namespace

const void* compile_kernel(const std::string& source, bool approximate, Context& context) {
  const cudaDeviceProp& gpu = context.properties();
  const std::string architecture = fmt::format("-arch=sm_{}{}", gpu.major, gpu.minor);
  std::vector<const char*> options{architecture.c_str(), "-std=c++17", "-minimal"};
  if (approximate) options.push_back("-use_fast_math");
  const std::string key = fmt::format("{} {}\n{}", describe_arithmetic(gpu), fmt::join(options, " "), source);

  const auto library = context.remembered<CUlib_st>(key, [&] {
    std::optional<std::string> binary = recall(key);
    if (!binary) memorize(key, binary.emplace(compile(source, options)));
    return own(cudaLibraryLoadData, cudaLibraryUnload, binary->data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U);
  });
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryEnumerateKernels(&kernel, 1, library.get()));
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));  // Loads it now, and not in the middle of a capture.
  return kernel;
}

}  // namespace troupe::cuda
