#pragma once

#include <algorithm>
#include <cstdint>

namespace troupe {

/// The numbers from `begin` up to, not including, `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// What two ranges have in common, whose size is 0 or less if that is nothing.
inline Range overlap(Range one, Range other) {
  return {std::max(one.begin, other.begin), std::min(one.end, other.end)};
}

}  // namespace troupe
