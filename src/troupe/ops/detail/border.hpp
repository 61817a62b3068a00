#pragma once

#include "troupe/ops/pad_options.hpp"

namespace troupe::detail {

/// The element of a line that stands at place `i`, however far outside that is; -1 where a constant stands.
constexpr std::int64_t source_of(std::int64_t i, std::int64_t size, PadMode mode) {
  if (i >= 0 && i < size) return i;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::replicate || size == 1) return i < 0 ? 0 : size - 1;
  const std::int64_t period = mode == PadMode::circular ? size : 2 * (mode == PadMode::reflect ? size - 1 : size);
  const std::int64_t phase = (i % period) + (i % period < 0 ? period : 0);
  return phase < size ? phase : period - phase - (mode == PadMode::symmetric ? 1 : 0);
}

}  // namespace troupe::detail
