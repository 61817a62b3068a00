#include "troupe/core/detail/huge_pages.hpp"

#include <cstdlib>
#include <new>

namespace troupe::detail {

std::shared_ptr<std::byte> allocate_pages(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  constexpr std::size_t line = 256;  // Vector loads may run past the end by less than this.
  const std::size_t padded = (bytes / line + 1) * line;
  if (bytes < huge_page) {
    void* const block = std::aligned_alloc(line, padded);
    if (block == nullptr) throw std::bad_alloc();
    return {static_cast<std::byte*>(block), std::free};
  }
  const std::size_t mapped = padded + huge_page;
  void* const start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::byte* const block = static_cast<std::byte*>(start) + (-reinterpret_cast<std::uintptr_t>(start) % huge_page);
  madvise(block, padded / huge_page * huge_page, MADV_HUGEPAGE);
  return {block, [start, mapped](std::byte*) { munmap(start, mapped); }};
}

}  // namespace troupe::detail
