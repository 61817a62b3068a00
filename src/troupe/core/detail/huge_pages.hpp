#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace troupe::detail {

/// An empty vector with room for `size` bytes, in huge pages where they fit: filling fresh memory is otherwise mostly
/// page faults.
inline std::vector<std::byte> reserve_huge_pages(std::size_t size) {
  constexpr std::size_t huge_page = 2 << 20;
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(bytes.data()) % huge_page;
  if (size >= before + huge_page)
    madvise(bytes.data() + before, (size - before) / huge_page * huge_page, MADV_HUGEPAGE);
  return bytes;
}

/// Memory at a multiple of 256 bytes, not initialised. A large block is in huge pages, and goes back to the system
/// when it is freed.
std::shared_ptr<std::byte> allocate_pages(std::size_t bytes);

}  // namespace troupe::detail
