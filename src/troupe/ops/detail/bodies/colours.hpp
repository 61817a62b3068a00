#pragma once

// The formulas of colour spaces. Each is written once, for floats in a kernel and for the tensors that its gradient is
// taken from.

#include "troupe/ops/detail/bodies/planes.hpp"

namespace troupe::detail {
namespace colour {

constexpr float where(bool condition, float a, float b) { return condition ? a : b; }
constexpr float maximum(float a, float b) { return a > b ? a : b; }
constexpr float minimum(float a, float b) { return a < b ? a : b; }
TROUPE_PORTABLE inline float floor(float a) { return floorf(a); }

template <class Value>
struct Triple {
  Value first, second, third;
};

template <class Value>
TROUPE_PORTABLE Value gray_of(const Triple<Value>& rgb) {
  return (0.299F * rgb.first) + (0.587F * rgb.second) + (0.114F * rgb.third);
}

template <class Value>
TROUPE_PORTABLE Triple<Value> hsv_of(const Triple<Value>& rgb) {
  const auto& [red, green, blue] = rgb;
  const Value value = maximum(red, maximum(green, blue));
  const Value chroma = value - minimum(red, minimum(green, blue));
  const Value turn =
      where(value == red, green - blue, where(value == green, blue - red + (2 * chroma), red - green + (4 * chroma)));
  const Value hue = 60 * turn / where(chroma == 0, 1, chroma);
  return {where(hue < 0, hue + 360, hue), chroma / where(value == 0, 1, value), value};
}

/// A channel is full for a third of the circle, least for the opposite third, and linear between.
template <class Value>
TROUPE_PORTABLE Value channel_of(const Triple<Value>& hsv, float sixths_ahead) {
  const Value sixths = (hsv.first * (1.F / 60)) + sixths_ahead;
  const Value phase = sixths - (6 * floor(sixths * (1.F / 6)));
  return hsv.third * (1 - (hsv.second * maximum(minimum(minimum(phase, 4 - phase), 1), 0)));
}

template <class Value>
TROUPE_PORTABLE Triple<Value> rgb_of(const Triple<Value>& hsv) {
  return {channel_of(hsv, 5), channel_of(hsv, 3), channel_of(hsv, 1)};
}

}  // namespace colour

/// For each image and pixel: its channels in one colour space give those in another.
struct Recolour {
  enum class Way : std::uint8_t { to_gray, from_gray, to_hsv, from_hsv };

  Way way;
  bool bytes;
  Index pixels;  ///< Of a plane.

  static constexpr int channels_in(Way way) { return way == Way::from_gray ? 1 : 3; }
  static constexpr int channels_out(Way way) { return way == Way::to_gray ? 1 : 3; }

  /// One pixel, whose channels lie `pixels` apart. It has no branch once the way is known, so a CPU runs it in lanes.
  template <class T>
  TROUPE_PORTABLE static void convert(Way way, const T* from, T* to, Index pixels) {
    if (way == Way::from_gray) {
      to[0] = to[pixels] = to[2 * pixels] = *from;
      return;
    }
    constexpr bool levels = sizeof(T) == 1;
    constexpr float degrees = levels ? 2 : 1;
    constexpr float saturated = levels ? 255 : 1;
    constexpr float half = levels ? 0.5F : 0;
    colour::Triple<float> pixel{static_cast<float>(from[0]), static_cast<float>(from[pixels]),
                                static_cast<float>(from[2 * pixels])};
    if (way == Way::to_gray) {
      *to = static_cast<T>(colour::gray_of(pixel) + half);
      return;
    }
    if (way == Way::to_hsv) {
      const colour::Triple<float> hsv = colour::hsv_of(pixel);
      const float hue = hsv.first / degrees;
      pixel = {colour::where(hue + half >= 360 / degrees, 0, hue), hsv.second * saturated, hsv.third};
    } else {
      pixel = colour::rgb_of<float>({pixel.first * degrees, pixel.second * (1 / saturated), pixel.third});
    }
    to[0] = static_cast<T>(pixel.first + half);
    to[pixels] = static_cast<T>(pixel.second + half);
    to[2 * pixels] = static_cast<T>(pixel.third + half);
  }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index /*j*/, Index pixel) const {
    const Index from = (image * channels_in(way) * pixels) + pixel;
    const Index to = (image * channels_out(way) * pixels) + pixel;
    if (bytes) return convert(way, at.input<std::uint8_t>(0) + from, at.output<std::uint8_t>() + to, pixels);
    convert(way, at.input<float>(0) + from, at.output<float>() + to, pixels);
  }
};

}  // namespace troupe::detail
