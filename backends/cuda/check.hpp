#pragma once

#include <cuda_runtime_api.h>

#include <source_location>
#include <string_view>

namespace troupe::cuda {

/// Throws an Error that names the library, its message and the call that failed.
[[noreturn]] void fail(std::string_view library, std::string_view message, std::source_location where);

inline void check(cudaError_t status, std::source_location where = std::source_location::current()) {
  if (status != cudaSuccess) fail("CUDA", cudaGetErrorString(status), where);
}

}  // namespace troupe::cuda
