#pragma once

#include <array>

#include "troupe/core/host_tensor.hpp"

namespace troupe::detail {

/// A white picture to draw an environment on. Its origin is in the middle, and y points up.
class Canvas {
 public:
  using Colour = std::array<std::uint8_t, 3>;
  static constexpr Colour grey{102, 102, 102}, blue{51, 102, 204}, orange{255, 153, 51};

  struct Point {
    double x = 0;
    double y = 0;
  };

  /// The picture shows `span` units from left to right.
  Canvas(std::int64_t width, std::int64_t height, double span);

  /// With round ends, so that a line of no length is a disc.
  void line(Point from, Point to, double thickness, Colour colour);

  const HostTensor& picture() const { return picture_; }

 private:
  HostTensor picture_;
  double pixels_a_unit_;
};

}  // namespace troupe::detail
