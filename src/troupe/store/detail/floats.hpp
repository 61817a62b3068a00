#pragma once

// The values of a tensor that a file holds as F32, F16 or BF16.

#include "troupe/core/host_tensor.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::detail {

/// As f32, which is exact.
HostTensor widen(const StoredTensor& stored);

bool is_all_finite(std::string_view dtype, std::span<const std::byte> bytes);

}  // namespace troupe::detail
