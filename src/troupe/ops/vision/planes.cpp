#include "troupe/graph/detail/plan.hpp"
#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/vision.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::detail {

Grid grid_of_images(std::string_view op, const Tensor& x) {
  constexpr Index most_pixels = Index{1} << 30;
  expect(x.rank() >= 2 && std::max(x.size(-2), x.size(-1)) <= most_pixels && x.size(-2) * x.size(-1) <= most_pixels, op,
         "images[..., height, width] of at most 1073741824 pixels each", {x});
  return lines_of(x, x.rank() - 2);
}

Tensor kernel_pixels(std::string_view op, const Tensor& images) {
  grid_of_images(op, images);
  expect(is_floating(images.dtype()) || images.dtype() == DType::u8, op, "images of floats or u8", {images});
  return is_floating(images.dtype()) ? widened(images) : images;
}

Planes planes_of(std::string_view op, const Tensor& pixels, const PadOptions& border) {
  const Grid grid = grid_of_images(op, pixels);
  Planes planes{static_cast<int>(grid.middle), static_cast<int>(grid.inner), size_of(pixels.dtype()) == 1, border.mode,
                static_cast<float>(border.value)};
  if (planes.bytes) planes.outside = to_level(planes.outside);
  if (pixels.dtype() == DType::boolean) planes.outside = border.value > 0 ? 1 : 0;
  return planes;
}

Tensor with_gradient_of(const Tensor& value, const Tensor& formula) {
  return with_gradient(value, {formula}, [](const Gradient& at) { return std::vector{at.gradient}; });
}

Tensor pick_pixels(const Tensor& planes, const Tensor& places) {
  const auto for_each_channel = [channels = planes.size(1)](const Tensor& own) {
    return expand(unsqueeze(own, 1), {-1, channels, -1});
  };
  Tensor picks = gather(planes, 2, for_each_channel(places));
  if (takes_whole_rows(planes.device())) return picks;
  return with_gradient(picks, {planes, places}, [=](const Gradient& at) {
    const Tensor& from = at.inputs[0];
    const Tensor& chosen = at.inputs[1];
    const SumPicks body{lines_of(from, 1), chosen.size(1)};
    const Tensor sums = for_each("sum_picks", body, body.planes, {at.gradient, chosen, argsort(chosen)}, from.type());
    return std::vector{with_gradient_of(sums, scatter_add(fill(from, 0), 2, for_each_channel(chosen), at.gradient))};
  });
}

bool takes_whole_rows(Device device) { return device.kind == Device::Kind::cpu && plan_options().passes; }

}  // namespace troupe::detail
