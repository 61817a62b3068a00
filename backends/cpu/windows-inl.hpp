// The windows of a pooling.

#if defined(TROUPE_WINDOWS_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_WINDOWS_INCLUDED
#undef TROUPE_WINDOWS_INCLUDED
#else
#define TROUPE_WINDOWS_INCLUDED
#endif

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// The part of each window that lies inside the image.
struct Windows {
  PoolWindow window;
  Index images, height, width, channels, pooled_height, pooled_width;

  Windows(PoolWindow window, const Shape& image, const Shape& pooled)
      : window(window),
        images(image[0]),
        height(image[1]),
        width(image[2]),
        channels(image[3]),
        pooled_height(pooled[1]),
        pooled_width(pooled[2]) {}

  Index image_size() const { return height * width * channels; }

  /// Whether each element of x lies in exactly one window.
  bool tile() const {
    return window.size == window.stride && window.padding == 0 && height % window.size == 0 && width % window.size == 0;
  }

  /// For each vector of one pooled image, calls `body(offset, channel, count, for_each_place)`. The last calls its
  /// argument with the offset in x, and the number in the window, of each place.
  template <class Body>
  HWY_INLINE void for_each(Index image, const Body& body) const {
    const Windows w = *this;  // Stores cannot alias a copy.
    Index pooled = image * w.pooled_height * w.pooled_width * w.channels;
    for (Index top = -w.window.padding, i = 0; i < w.pooled_height; ++i, top += w.window.stride) {
      for (Index left = -w.window.padding, j = 0; j < w.pooled_width;
           ++j, left += w.window.stride, pooled += w.channels) {
        for (Index c = 0; c < w.channels; c += lanes) {
          body(pooled + c, c, w.channels - c, [&](const auto& visit) HWY_ATTR {
            for (Index row = std::max<Index>(top, 0); row < std::min(top + w.window.size, w.height); ++row) {
              for (Index column = std::max<Index>(left, 0); column < std::min(left + w.window.size, w.width);
                   ++column) {
                visit((((image * w.height) + row) * w.width + column) * w.channels + c,
                      static_cast<float>(((row - top) * w.window.size) + column - left));
              }
            }
          });
        }
      }
    }
  }
};

/// The first greatest of a window's values, or its last NaN.
struct Maximum {
  Floats value;
  Floats place;

  // A constructor that the compiler writes is not made for this instruction set.
  HWY_INLINE Maximum() : value(-infinity), place(-1) {}  // NOLINT(modernize-use-default-member-init)

  /// Returns where the candidate has taken the lead.
  HWY_INLINE auto offer(Floats candidate, float its_place) {
    const auto wins = (candidate > value) | (candidate != candidate) | (place < 0);
    value = select(wins, candidate, value);
    place = select(wins, its_place, place);
    return wins;
  }
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
