#pragma once

// Affine warps. Their f32 matrices[images, 2, 3] lead from a pixel of the result to a point of the source. The bodies
// are called for each image, and each row and column of the result.

#include "troupe/ops/detail/bodies/planes.hpp"

namespace troupe::detail {

struct WarpGeometry {
  static constexpr float farthest = 1 << 30;

  Planes source;
  int channels = 0;
  int height = 0;  ///< Of the result.
  int width = 0;
  bool nearest = false;

  /// Along one direction: the pixel at or before a point, or the nearest, and how far beyond it the point lies.
  struct Position {
    int pixel;
    float fraction;
  };

  /// `weights` is a row of a matrix.
  TROUPE_PORTABLE Position position(const float* weights, Index y, Index x) const {
    const float start = (weights[1] * static_cast<float>(y)) + weights[2] + (nearest ? 0.5F : 0);
    const float exact = (weights[0] * static_cast<float>(x)) + start;
    const float point = exact > -farthest ? (exact < farthest ? exact : farthest) : -farthest;
    return {static_cast<int>(floorf(point)), point - floorf(point)};
  }
};

/// Images and matrices give the warped images.
struct Warp {
  WarpGeometry geometry;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index y, Index x) const {
    const Planes& source = geometry.source;
    const WarpGeometry::Position across = geometry.position(at.input<float>(1) + (6 * image), y, x);
    const WarpGeometry::Position down = geometry.position(at.input<float>(1) + (6 * image) + 3, y, x);
    int places[4];
    for (int i = 0; i < 4; ++i) places[i] = source.place(down.pixel + (i / 2), across.pixel + (i % 2));
    for (Index plane = image * geometry.channels; plane < (image + 1) * geometry.channels; ++plane) {
      float value = source.read(at.inputs[0], plane, places[0]);
      if (!geometry.nearest) {
        const float lower_left = source.read(at.inputs[0], plane, places[2]);
        const float upper = value + (across.fraction * (source.read(at.inputs[0], plane, places[1]) - value));
        const float lower = lower_left + (across.fraction * (source.read(at.inputs[0], plane, places[3]) - lower_left));
        value = upper + (down.fraction * (lower - upper));
      }
      source.write(at.outputs[0], (((plane * geometry.height) + y) * geometry.width) + x, value);
    }
  }
};

/// For the gradient. Matrices give the i32 places[images, 4, pixels] of the source's pixels around each point, row by
/// row, and the f32 fractions[images, 2, pixels] across and down.
struct WarpSources {
  WarpGeometry geometry;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index y, Index x) const {
    const WarpGeometry::Position across = geometry.position(at.input<float>(0) + (6 * image), y, x);
    const WarpGeometry::Position down = geometry.position(at.input<float>(0) + (6 * image) + 3, y, x);
    const Index pixels = Index{geometry.height} * geometry.width;
    const Index pixel = (y * geometry.width) + x;
    for (int i = 0; i < 4; ++i) {
      at.output<std::int32_t>(0)[(((4 * image) + i) * pixels) + pixel] =
          geometry.source.place(down.pixel + (i / 2), across.pixel + (i % 2));
    }
    at.output<float>(1)[(2 * image * pixels) + pixel] = across.fraction;
    at.output<float>(1)[(((2 * image) + 1) * pixels) + pixel] = down.fraction;
  }
};

}  // namespace troupe::detail
