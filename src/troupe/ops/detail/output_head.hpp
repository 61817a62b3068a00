#pragma once

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// Logits that are `linear(rows, weight)`, and too large to hold at once.
struct LargeHead {
  Tensor rows;
  Tensor weight;  ///< With rows of zeros behind those of the classes, up to a round number.
  Tensor master;  ///< The weight before any cast or padding.
  std::int64_t classes = 0;
  std::int64_t chunk = 0;  ///< How many rows to take at a time.
};

/// Unset outside a trace, and for logits that are small or do not come straight from `linear`.
std::optional<LargeHead> large_head_behind(const Tensor& logits);

}  // namespace troupe::detail
