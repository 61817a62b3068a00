#include "troupe/rl/detail/canvas.hpp"

#include <algorithm>
#include <cmath>

namespace troupe::detail {

Canvas::Canvas(std::int64_t width, std::int64_t height, double span)
    : picture_({DType::u8, {3, height, width}}), pixels_a_unit_(static_cast<double>(width) / span) {
  std::ranges::fill(picture_.bytes(), std::byte{255});
}

void Canvas::line(Point from, Point to, double thickness, Colour colour) {
  const std::int64_t height = picture_.type().shape[1];
  const std::int64_t width = picture_.type().shape[2];
  const auto place = [&](std::int64_t pixel, std::int64_t of) {
    return static_cast<double>((2 * pixel) + 1 - of) / (2 * pixels_a_unit_);
  };
  const Point along{to.x - from.x, to.y - from.y};
  const double squared_length = std::max((along.x * along.x) + (along.y * along.y), 1e-12);
  for (std::int64_t row = 0; row < height; ++row) {
    const double y = -place(row, height) - from.y;
    if (y < std::min(along.y, 0.0) - thickness || y > std::max(along.y, 0.0) + thickness) continue;
    for (std::int64_t column = 0; column < width; ++column) {
      const double x = place(column, width) - from.x;
      const double nearest = std::clamp(((x * along.x) + (y * along.y)) / squared_length, 0.0, 1.0);
      const Point off{x - (nearest * along.x), y - (nearest * along.y)};
      if (4 * ((off.x * off.x) + (off.y * off.y)) > thickness * thickness) continue;
      for (std::int64_t channel = 0; channel < 3; ++channel)
        picture_.bytes()[(((channel * height) + row) * width) + column] = std::byte{colour[channel]};
    }
  }
}

}  // namespace troupe::detail
