#pragma once

// What the bodies for images have in common. They compute in floats, also for pixels that are bytes.

#include <cmath>

#include "troupe/ops/detail/border.hpp"
#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// The nearest level, and 0 for NaN.
TROUPE_PORTABLE inline std::uint8_t to_level(float value) {
  return static_cast<std::uint8_t>(static_cast<int>(rintf(value > 0 ? (value < 255 ? value : 255) : 0)));
}

/// Planes of pixels, one after another, and what lies around each.
struct Planes {
  int height = 0;
  int width = 0;
  bool bytes = false;  ///< Else f32.
  PadMode border = PadMode::constant;
  float outside = 0;  ///< For a constant border.

  constexpr Index size() const { return Index{height} * width; }

  /// The offset within a plane of the pixel that stands at any place; -1 where the constant does.
  constexpr int place(Index y, Index x) const {
    const Index row = source_of(y, height, border);
    const Index column = source_of(x, width, border);
    return row < 0 || column < 0 ? -1 : static_cast<int>((row * width) + column);
  }

  TROUPE_PORTABLE float read(const void* pixels, Index plane, int place) const {
    if (place < 0) return outside;
    const Index offset = (plane * size()) + place;
    return bytes ? static_cast<const std::uint8_t*>(pixels)[offset] : static_cast<const float*>(pixels)[offset];
  }

  TROUPE_PORTABLE void write(void* pixels, Index offset, float value) const {
    if (bytes) {
      static_cast<std::uint8_t*>(pixels)[offset] = to_level(value);
    } else {
      static_cast<float*>(pixels)[offset] = value;
    }
  }
};

/// For each pixel of planes[images, channels, pixels]: f32 picks[images, channels, count], their i32 places[images,
/// count] and the order that sorts those give the sum of the picks from that pixel.
struct SumPicks {
  Grid planes;
  Index count;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index channel, Index pixel) const {
    const float* const picks = at.input<float>(0) + (((image * planes.middle) + channel) * count);
    const std::int32_t* const places = at.input<std::int32_t>(1) + (image * count);
    const std::int32_t* const order = at.input<std::int32_t>(2) + (image * count);
    Index first = 0;
    for (Index end = count; first < end;) {
      const Index middle = (first + end) / 2;
      if (places[order[middle]] < pixel) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    float sum = 0;
    for (Index i = first; i < count && places[order[i]] == pixel; ++i) sum += picks[order[i]];
    at.output<float>()[planes.offset(image, channel, pixel)] = sum;
  }
};

}  // namespace troupe::detail
