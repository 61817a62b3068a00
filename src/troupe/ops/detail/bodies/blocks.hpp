#pragma once

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// For each image, and each block of 2 x 2 pixels in the grid: x[images, up to 4 channels, height, width] in bf16 gives
/// [images, rows of blocks, columns of blocks, 4 channels, 2, 2], with zeros around the image and for missing channels.
struct SpaceToDepth {
  struct alignas(16) Block {
    std::uint16_t values[16];
  };

  Grid grid;
  int channels, height, width;
  int top, left;  ///< The padding.

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index row, Index column) const {
    Block block{};
    for (int i = 0; i < 16; ++i) {
      const Index y = (2 * row) + (i / 2 % 2) - top;
      const Index x = (2 * column) + (i % 2) - left;
      if (i / 4 < channels && y >= 0 && y < height && x >= 0 && x < width)
        block.values[i] = at.input<std::uint16_t>(0)[(((((image * channels) + (i / 4)) * height) + y) * width) + x];
    }
    at.output<Block>()[grid.offset(image, row, column)] = block;
  }
};

}  // namespace troupe::detail
