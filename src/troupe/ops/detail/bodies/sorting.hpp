#pragma once

// A merge sort of each row. It sorts keys that hold an element's rank above its index: they all differ, so the sort is
// stable. Both bodies are called for each row and each chunk of it.

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

constexpr Index sort_chunk = 32;

constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }

/// Rows of f32 or i32 give their keys, sorted within each chunk.
struct SortRuns {
  Index length;
  bool floating;
  bool descending;

  /// In the order of the values, with NaN on top and both zeros equal.
  constexpr std::uint32_t rank(std::uint32_t bits) const {
    constexpr std::uint32_t sign = 0x80000000;
    if (!floating) return bits ^ sign;
    if ((bits & ~sign) > 0x7f800000) return ~0U;
    return bits > sign ? ~bits : bits | sign;
  }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index row, Index /*j*/, Index chunk) const {
    auto* const keys = at.output<std::uint64_t>() + (row * length);
    const Index begin = chunk * sort_chunk;
    for (Index i = begin; i < smaller(begin + sort_chunk, length); ++i) {
      const std::uint32_t upper = rank(at.input<std::uint32_t>(0)[(row * length) + i]);
      const std::uint64_t key = (std::uint64_t{descending ? ~upper : upper} << 32) | static_cast<std::uint64_t>(i);
      Index place = i;
      for (; place > begin && keys[place - 1] > key; --place) keys[place] = keys[place - 1];
      keys[place] = key;
    }
  }
};

/// Keys that are sorted within runs give ones that are sorted within runs twice as long.
struct MergeRuns {
  Index length;
  Index run;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index row, Index /*j*/, Index chunk) const {
    const Index begin = chunk * sort_chunk;
    const Index pair = begin / (2 * run) * (2 * run);
    const Index left_size = smaller(run, length - pair);
    const Index right_size = smaller(run, length - pair - left_size);
    const auto* const left = at.input<std::uint64_t>(0) + (row * length) + pair;
    const auto* const right = left + left_size;

    // How many of the keys before this chunk come from the left.
    const Index before = begin - pair;
    Index l = before - smaller(before, right_size);
    for (Index high = smaller(before, left_size); l < high;) {
      const Index middle = (l + high) / 2;
      if (left[middle] < right[before - 1 - middle]) {
        l = middle + 1;
      } else {
        high = middle;
      }
    }
    for (Index i = begin, r = before - l; i < smaller(begin + sort_chunk, length); ++i) {
      const bool from_left = r == right_size || (l < left_size && left[l] < right[r]);
      at.output<std::uint64_t>()[(row * length) + i] = from_left ? left[l++] : right[r++];
    }
  }
};

}  // namespace troupe::detail
