#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "troupe/core/detail/hash.hpp"

namespace troupe::detail {

/// Place `index` of the shuffle of [0, size) that `key` selects, in constant time and without a table.
///
/// A Feistel network shuffles the numbers of as many bits as `size` needs, and is applied again until the result is in
/// range. It has at least 8 bits, since a narrower one favours some orders.
constexpr std::int64_t shuffled(std::uint64_t key, std::int64_t size, std::int64_t index) {
  constexpr int rounds = 8;  // An even number, which leaves halves of unequal width in their places.
  const int bits = std::max(8, std::bit_width(static_cast<std::uint64_t>(size - 1)));
  const int low_bits = bits / 2;
  std::uint64_t low_mask = (std::uint64_t{1} << low_bits) - 1;
  std::uint64_t high_mask = (std::uint64_t{1} << (bits - low_bits)) - 1;
  auto number = static_cast<std::uint64_t>(index);
  do {
    std::uint64_t high = number >> low_bits;
    std::uint64_t low = number & low_mask;
    for (int round = 0; round < rounds; ++round) {
      high ^= derive(key, (low * rounds) + round) & high_mask;
      std::swap(high, low);
      std::swap(high_mask, low_mask);
    }
    number = (high << low_bits) | low;
  } while (std::cmp_greater_equal(number, size));
  return static_cast<std::int64_t>(number);
}

}  // namespace troupe::detail
