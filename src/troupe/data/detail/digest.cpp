#include "troupe/data/detail/digest.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"

namespace troupe::detail {

std::uint64_t digest(std::uint64_t key, std::span<const std::byte> bytes) {
  key = derive(key, bytes.size());
  while (!bytes.empty()) {
    const std::size_t size = std::min<std::size_t>(bytes.size(), 65536);
    key = derive(key, crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), size));
    bytes = bytes.subspan(size);
  }
  return key;
}

std::uint64_t content_digest(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void scan_mapped(std::span<const std::byte> bytes, std::size_t block,
                 const std::function<void(std::span<const std::byte>)>& take) {
  for (std::size_t at = 0; at < bytes.size(); at += block) {
    const auto part = bytes.subspan(at, std::min(block, bytes.size() - at));
    take(part);
    const std::size_t into_page = reinterpret_cast<std::uintptr_t>(part.data()) % ::getpagesize();
    ::madvise(const_cast<std::byte*>(part.data()) - into_page, into_page + part.size(), MADV_DONTNEED);
  }
}

}  // namespace troupe::detail
