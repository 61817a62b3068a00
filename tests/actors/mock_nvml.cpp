// Stands in for NVIDIA's management library, with two GPUs. The second is like one under MIG, which tells little.

#include <array>
#include <string_view>

namespace {

constexpr int success = 0;
constexpr int uninitialized = 1;
constexpr int not_supported = 3;
constexpr int not_found = 6;

std::array<std::string_view, 2> uuids{"GPU-00112233-4455-6677-8899-aabbccddeeff", "GPU-reticent"};
bool initialized = false;

template <class Number, std::size_t Count>
int answer(const void* gpu, Number* out, const std::array<Number, Count>& values) {
  if (gpu != uuids.data()) return not_supported;
  for (const Number value : values) *out++ = value;
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() { return initialized = true, success; }

int nvmlDeviceGetHandleByUUID(const char* uuid, void** gpu) {
  if (!initialized) return uninitialized;
  for (std::string_view& known : uuids) {
    if (known == uuid) return *gpu = &known, success;
  }
  return not_found;
}

int nvmlDeviceGetUtilizationRates(void* gpu, unsigned* kernels_and_memory) {
  return answer(gpu, kernels_and_memory, std::array{87U, 40U});
}

int nvmlDeviceGetMemoryInfo(void* gpu, unsigned long long* total_free_used) {
  return answer(gpu, total_free_used, std::array{80ULL << 30, 50ULL << 30, 30ULL << 30});
}

int nvmlDeviceGetTemperature(void* /*gpu*/, int sensor, unsigned* degrees) {
  return sensor == 0 ? (*degrees = 64, success) : not_supported;
}

int nvmlDeviceGetPowerUsage(void* gpu, unsigned* milliwatts) { return answer(gpu, milliwatts, std::array{512'500U}); }
}
// NOLINTEND(readability-identifier-naming)
