#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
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

}  // namespace troupe::detail
