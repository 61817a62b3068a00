#include "actors/runtime/real/meters.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace troupe::actors {
namespace {

/// The little that we need of NVIDIA's management library, whose version 1 these calls and layouts are fixed in.
class Nvml {
 public:
  // It is never unloaded, since a call may still hang in it when the process ends.
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)), ready_(call("nvmlInit_v2")) {}

  std::optional<GpuReading> read(const std::string& uuid) const {
    void* gpu = nullptr;
    if (!ready_ || !call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &gpu)) return std::nullopt;

    GpuReading reading;
    if (Utilization percent{}; call("nvmlDeviceGetUtilizationRates", gpu, &percent)) {
      reading.utilization = percent.gpu / 100.0;
    }
    if (Memory bytes{}; call("nvmlDeviceGetMemoryInfo", gpu, &bytes)) {
      reading.memory_used = static_cast<double>(bytes.used);
      reading.memory_total = static_cast<double>(bytes.total);
    }
    constexpr int on_the_die = 0;
    if (unsigned degrees = 0; call("nvmlDeviceGetTemperature", gpu, on_the_die, &degrees)) {
      reading.temperature = degrees;
    }
    if (unsigned milliwatts = 0; call("nvmlDeviceGetPowerUsage", gpu, &milliwatts)) reading.power = milliwatts / 1000.0;
    return reading;
  }

 private:
  struct Utilization {
    unsigned gpu;
    unsigned memory;
  };

  struct Memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
  };

  /// Says whether the function is there and has succeeded.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* const function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  void* library_;
  bool ready_;
};

/// From 32 hexadecimal digits to the form that `nvidia-smi -L` shows.
std::string dashed(std::string identity) {
  for (const std::size_t place : {20, 16, 12, 8}) identity.insert(std::min(place, identity.size()), "-");
  return identity;
}

}  // namespace

std::uint64_t resident_memory() {
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

GpuMeter make_gpu_meter(const std::string& identity) {
  const char* const named = std::getenv("TROUPE_WATCH_GPU");
  const bool is_named = named != nullptr && *named != '\0';
  if (!is_named && identity.empty()) return {};
  return [uuid = is_named ? named : "GPU-" + dashed(identity)] {
    static const Nvml nvml;
    return nvml.read(uuid);
  };
}

}  // namespace troupe::actors
