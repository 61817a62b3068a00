#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace troupe::detail {

/// Mixes bytes into a fingerprint. It tells data apart that differs by accident, not by design.
std::uint64_t digest(std::uint64_t key, std::span<const std::byte> bytes);

}  // namespace troupe::detail
