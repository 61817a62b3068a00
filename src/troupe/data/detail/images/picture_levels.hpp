#pragma once

// Bringing transparent and deep pictures to plain levels, so that what differs in the file still differs.

#include <limits>

#include "troupe/data/detail/images/picture.hpp"

namespace troupe::detail {

/// Of ITU-R BT.601.
inline int luma_of(const std::uint8_t* pixel) {
  return ((299 * pixel[0]) + (587 * pixel[1]) + (114 * pixel[2]) + 500) / 1000;
}

/// The level of grey to show where a picture is transparent: white, unless outlines would vanish against that.
int background_for(Pixels picture);

/// Dropping the opacity instead would show colours that nobody sees, and make a black drawing on nothing all black.
void lay_on(int background, Pixels pixels);

/// Empty at first.
struct ValueRange {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

/// Of the values that are finite and not wholly transparent.
ValueRange range_of(const DeepPixels& picture);

/// Scales `range` to 0 to 1, clipping nothing, and lays the picture on its background.
void flatten_deep(DeepPixels& picture, ValueRange range, bool to_grey);

}  // namespace troupe::detail
