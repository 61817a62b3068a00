#pragma once

// Ops that change the spatial size of floating-point x[batch, channels, ...], however many dimensions that has.

#include "troupe/graph/tensor.hpp"
#include "troupe/ops/sizes.hpp"

namespace troupe {

struct AveragePoolOptions {
  Sizes stride = Shape();  ///< The window's size unless given.
  Sizes padding = 0;       ///< At most half the window.
  bool count_include_pad = true;
};

/// The mean of each window.
Tensor avg_pool(const Tensor& x, const Sizes& window, const AveragePoolOptions& options = {});

/// The mean, or the largest, of each of so many windows, which are spread evenly and may overlap.
Tensor adaptive_avg_pool(const Tensor& x, const Sizes& size);
Tensor adaptive_max_pool(const Tensor& x, const Sizes& size);

enum class Interpolation : std::uint8_t { nearest, linear };

struct InterpolateOptions {
  Interpolation mode = Interpolation::nearest;  ///< `linear` is bilinear for images, and trilinear for volumes.
  bool align_corners = false;                   ///< For `linear`: whether the outermost elements keep their places.
};

/// x at another size, or at a multiple of its own.
Tensor interpolate(const Tensor& x, const Sizes& size, const InterpolateOptions& options = {});
Tensor upsample(const Tensor& x, const Sizes& factor, const InterpolateOptions& options = {});

}  // namespace troupe
