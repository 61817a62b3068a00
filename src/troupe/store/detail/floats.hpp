#pragma once

// The values of a tensor that a file holds as F32, F16 or BF16.

#include "troupe/core/host_tensor.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::detail {

/// As f32, which is exact.
HostTensor widen(const StoredTensor& stored);

/// The nearest f16 or bf16, and the even one of two. Beyond their range, that is infinity.
std::uint16_t f16_bits(float value);
std::uint16_t bf16_bits(float value);

bool is_all_finite(std::string_view dtype, std::span<const std::byte> bytes);

}  // namespace troupe::detail
