#pragma once

#include "actors/runtime/environment.hpp"

namespace troupe::actors {

/// In bytes; 0 without /proc.
std::uint64_t resident_memory();

/// Reads the GPU that TROUPE_WATCH_GPU names, or else the one with this identity; empty if both are. Its first call
/// loads NVML, which comes with NVIDIA's driver.
GpuMeter make_gpu_meter(const std::string& identity);

}  // namespace troupe::actors
