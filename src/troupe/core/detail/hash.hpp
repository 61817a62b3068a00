#pragma once

// Counter-based random numbers: each is a pure function of a key and an index, the same on every device.

#include <cstdint>
#include <string_view>

namespace troupe::detail {

/// A bijection in which every bit of the input moves every bit of the output (SplitMix64's finaliser).
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// The key of stream number `index` under `key`; also the index-th random word of `key`.
constexpr std::uint64_t derive(std::uint64_t key, std::uint64_t index) {
  return scramble(scramble(key) + ((index + 1) * 0x9e3779b97f4a7c15ULL));
}

/// The key of the stream with this name.
constexpr std::uint64_t derive(std::uint64_t key, std::string_view name) {
  for (const char letter : name) key = derive(key, static_cast<unsigned char>(letter));
  return key;
}

/// A number in [0, 1) from the low 24 bits.
constexpr float unit_interval(std::uint64_t bits) { return static_cast<float>(bits & 0xffffff) * 0x1p-24F; }

}  // namespace troupe::detail
