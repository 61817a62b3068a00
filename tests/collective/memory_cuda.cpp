#include <cuda_runtime_api.h>

#include <thread>

#include "tests/collective/memory.hpp"
#include "troupe/core/error.hpp"

namespace troupe::test {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(cudaGetErrorString(status));
}

}  // namespace

Device tested_device() { return Device::cuda(); }

bool device_is_present() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

std::span<float> upload(const std::vector<float>& values) {
  if (values.empty()) return {};
  void* data = nullptr;
  check(cudaMallocAsync(&data, values.size() * sizeof(float), cudaStreamPerThread));
  check(
      cudaMemcpyAsync(data, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice, cudaStreamPerThread));
  check(cudaStreamSynchronize(cudaStreamPerThread));
  return {static_cast<float*>(data), values.size()};
}

std::vector<float> download(std::span<const float> data) {
  std::vector<float> values(data.size());
  if (!data.empty()) check(cudaMemcpy(values.data(), data.data(), data.size_bytes(), cudaMemcpyDeviceToHost));
  return values;
}

Fence clear_later(std::span<float> data) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  const auto dawdle = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(300)); };
  check(cudaLaunchHostFunc(cudaStreamPerThread, dawdle, nullptr));
  check(cudaMemsetAsync(data.data(), 0, data.size_bytes(), cudaStreamPerThread));
  check(cudaEventRecord(event, cudaStreamPerThread));
  return {event};
}

}  // namespace troupe::test
