#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace troupe::detail {

/// Mixes bytes into a fingerprint. It tells data apart that differs by accident, not by design.
std::uint64_t digest(std::uint64_t key, std::span<const std::byte> bytes);

/// Strong enough to take equal digests for equal bytes among billions, and as fast as memory.
std::uint64_t content_digest(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// Hands bytes of a MappedFile to `take` in blocks, and has each leave the process's memory afterwards. They can still
/// be read.
void scan_mapped(std::span<const std::byte> bytes, std::size_t block,
                 const std::function<void(std::span<const std::byte>)>& take);

}  // namespace troupe::detail
