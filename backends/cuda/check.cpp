#include "backends/cuda/check.hpp"

#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "troupe/core/error.hpp"

namespace troupe::cuda {
namespace {

[[noreturn]] void fail(std::string_view library, std::string_view message, std::source_location where) {
  throw Error(fmt::format("{} failed: {} (at {}:{})", library, message,
                          std::filesystem::path(where.file_name()).filename().string(), where.line()));
}

}  // namespace

void check(cudaError_t status, std::source_location where) {
  if (status != cudaSuccess) fail("CUDA", cudaGetErrorString(status), where);
}

void check(cublasStatus_t status, std::source_location where) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt", cublasLtGetStatusString(status), where);
}

void check(cudnnStatus_t status, std::source_location where) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> details{};
  cudnnGetLastErrorString(details.data(), details.size());
  fail("cuDNN", fmt::format("{} {}", cudnnGetErrorString(status), details.data()), where);
}

void check(nvrtcResult status, std::source_location where) {
  if (status != NVRTC_SUCCESS) fail("NVRTC", nvrtcGetErrorString(status), where);
}

}  // namespace troupe::cuda
