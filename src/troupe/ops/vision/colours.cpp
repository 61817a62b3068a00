#include "troupe/ops/detail/bodies/colours.hpp"

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/vision.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {
namespace detail {
namespace {

Tensor colour_formula(Recolour::Way way, const Tensor& pixels) {
  if (way == Recolour::Way::from_gray) return concat({pixels, pixels, pixels}, -3);
  const std::vector<Tensor> channels = split(pixels, {1, 1, 1}, -3);
  const colour::Triple<Tensor> given{channels[0], channels[1], channels[2]};
  if (way == Recolour::Way::to_gray) return colour::gray_of(given);
  const auto [first, second, third] = way == Recolour::Way::to_hsv ? colour::hsv_of(given) : colour::rgb_of(given);
  return concat({first, second, third}, -3);
}

Tensor recolour(const std::string& op, Recolour::Way way, const Tensor& images) {
  const int channels = Recolour::channels_in(way);
  expect(images.rank() >= 3 && images.size(-3) == channels, op,
         "images[..., " + std::to_string(channels) + ", height, width]", {images});
  const Tensor pixels = kernel_pixels(op, images);
  const Grid grid{lines_of(pixels, pixels.rank() - 3).outer, 1, pixels.size(-2) * pixels.size(-1), 4};
  TensorType type = pixels.type();
  type.shape[pixels.rank() - 3] = Recolour::channels_out(way);
  const Recolour body{way, type.dtype == DType::u8, grid.inner};
  const Tensor value = for_each(op, body, grid, {pixels}, type);
  return body.bytes ? value : cast(with_gradient_of(value, colour_formula(way, pixels)), images.dtype());
}

}  // namespace
}  // namespace detail

using detail::Recolour;

Tensor rgb_to_gray(const Tensor& images) { return detail::recolour("rgb_to_gray", Recolour::Way::to_gray, images); }
Tensor gray_to_rgb(const Tensor& images) { return detail::recolour("gray_to_rgb", Recolour::Way::from_gray, images); }
Tensor rgb_to_hsv(const Tensor& images) { return detail::recolour("rgb_to_hsv", Recolour::Way::to_hsv, images); }
Tensor hsv_to_rgb(const Tensor& images) { return detail::recolour("hsv_to_rgb", Recolour::Way::from_hsv, images); }

}  // namespace troupe
