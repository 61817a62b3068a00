#pragma once

// The device under test: each test program links one implementation.

#include <span>
#include <vector>

#include "collective/communicator.hpp"

namespace troupe::test {

Device tested_device();

/// Call it only in a child process: CUDA does not survive a fork.
bool device_is_present();

/// Floats on that device, which last as long as the process.
std::span<float> upload(const std::vector<float>& values);
std::vector<float> download(std::span<const float> data);

/// Zeroes `data` as a replica would: on a GPU in another queue, and only after a while.
Fence clear_later(std::span<float> data);

}  // namespace troupe::test
