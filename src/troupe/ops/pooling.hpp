#pragma once

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct PoolOptions {
  std::optional<std::int64_t> stride;  ///< The window's size unless given.
  std::int64_t padding = 0;            ///< At most half the window.
};

/// The largest element of each square window of x[batch, channels, height, width]. A window is at most 15 wide.
Tensor max_pool2d(const Tensor& x, std::int64_t window, const PoolOptions& options = {});

/// The mean of each channel of x[batch, channels, ...], as [batch, channels].
Tensor global_average_pool(const Tensor& x);

}  // namespace troupe
