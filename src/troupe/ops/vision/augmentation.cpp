#include "troupe/ops/augmentation.hpp"

#include <cmath>
#include <numbers>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/adjustments.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/paired.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {
namespace detail {
namespace {

void expect_batch_of_images(std::string_view op, const Tensor& images) {
  expect(is_floating(images.dtype()) && images.rank() == 4, op, "floating-point images[batch, channels, height, width]",
         {images});
}

void expect_gray_or_colour(std::string_view op, const Tensor& images) {
  expect_batch_of_images(op, images);
  expect(images.size(1) == 1 || images.size(1) == 3, op, "images with 1 or 3 channels", {images});
}

/// f32[batch], or f32[batch, count].
Tensor uniform(const Tensor& images, double low, double high, const Shape& count = {}) {
  Shape shape{images.size(0)};
  shape.insert(shape.end(), count.begin(), count.end());
  return low + ((high - low) * rand(shape, {images.device(), DType::f32}));
}

/// A whole number below each limit.
Tensor uniform_below(const Tensor& images, const TensorOrNumber& limits) {
  return floor(uniform(images, 0, 1) * limits);
}

/// Without rejection, which a traced step cannot do: the polar method gives Student's t with 2 alpha degrees of
/// freedom, and that maps to the symmetric beta distribution (Devroye, 1996).
Tensor symmetric_beta(const Tensor& images, double alpha) {
  const Tensor radius = sqrt(expm1(-log1p(-uniform(images, 0, 1)) / alpha));
  const Tensor side = cos(uniform(images, 0, 2 * std::numbers::pi));
  return (1 + sin(atan(radius * side))) / 2;
}

/// Each member is f32[batch].
struct Rectangles {
  Tensor left, top, right, bottom;

  /// bool[batch, 1, height, width]
  Tensor mask(const Tensor& images) const {
    const Tensor x = arange(images.size(3), {images.device(), DType::f32});
    const Tensor y = unsqueeze(arange(images.size(2), {images.device(), DType::f32}), 1);
    return (x >= per_image(left) && x < per_image(right)) && (y >= per_image(top) && y < per_image(bottom));
  }
};

/// About any pixel, and cut off at the edges.
Rectangles cutmix_rectangles(const Tensor& images, double alpha) {
  const Tensor half_side = sqrt(1 - symmetric_beta(images, alpha)) / 2;
  const auto span = [&](int dim) {
    const Tensor centre = uniform_below(images, images.size(dim));
    const Tensor reach = floor(half_side * images.size(dim));
    return std::pair(clamp_min(centre - reach, 0), clamp_max(centre + reach, images.size(dim)));
  };
  const auto [left, right] = span(3);
  const auto [top, bottom] = span(2);
  return {left, top, right, bottom};
}

}  // namespace
}  // namespace detail

using detail::expect;
using detail::per_image;
using detail::uniform;

Tensor color_jitter(const Tensor& images, const ColorJitterOptions& options) {
  detail::expect_gray_or_colour("color_jitter", images);
  expect(options.hue >= 0 && options.hue <= 0.5, "color_jitter", "a hue from 0 to 0.5");
  Tensor changed = detail::widened(images);
  for (const auto& [reach, adjust] : {std::pair(options.brightness, &detail::adjust_brightness),
                                      std::pair(options.contrast, &detail::adjust_contrast),
                                      std::pair(options.saturation, &detail::adjust_saturation)}) {
    expect(reach >= 0 && std::isfinite(reach), "color_jitter", "a brightness, contrast and saturation of 0 or more");
    if (reach > 0) changed = adjust(changed, uniform(images, std::max(0.0, 1 - reach), 1 + reach));
  }
  if (options.hue > 0) changed = detail::adjust_hue(changed, uniform(images, -options.hue, options.hue));
  return cast(changed, images.dtype());
}

Tensor random_rotation(const Tensor& images, double degrees) {
  detail::expect_batch_of_images("random_rotation", images);
  expect(degrees >= 0 && degrees <= 180, "random_rotation", "from 0 to 180 degrees");
  return degrees == 0 ? images : affine(images, {.degrees = uniform(images, -degrees, degrees)});
}

Tensor rand_augment(const Tensor& images, const RandAugmentOptions& options) {
  detail::expect_gray_or_colour("rand_augment", images);
  expect(options.magnitude >= 0 && options.magnitude <= 30 && options.operations >= 0 && options.operations <= 10,
         "rand_augment", "a magnitude from 0 to 30, and from 0 to 10 operations");
  if (images.size() == 0) return images;
  Tensor changed = detail::widened(images);
  for (int i = 0; i < options.operations; ++i) {
    const Tensor choices = cast(detail::uniform_below(images, static_cast<int>(detail::Adjustment::count)), DType::i32);
    const Tensor signs = (2 * detail::uniform_below(images, 2)) - 1;
    changed = detail::adjust(changed, choices, signs * (options.magnitude / 30));
  }
  return cast(changed, images.dtype());
}

Tensor random_erasing(const Tensor& images, double probability) {
  detail::expect_batch_of_images("random_erasing", images);
  expect(probability >= 0 && probability <= 1, "random_erasing", "a probability from 0 to 1");
  if (probability == 0) return images;
  const auto rows = static_cast<double>(images.size(2));
  const auto columns = static_cast<double>(images.size(3));
  const Shape attempts{10};
  const Tensor area = uniform(images, 0.02, 0.33, attempts) * (rows * columns);
  const Tensor aspect = exp(uniform(images, std::log(0.3), std::log(3.3), attempts));
  const Tensor heights = round(sqrt(area * aspect));
  const Tensor widths = round(sqrt(area / aspect));
  const Picked fit = max(cast(heights < rows && widths < columns, DType::i32), 1, /*keep_dim=*/true);
  const Tensor height = flatten(gather(heights, 1, fit.indices) * fit.values);
  const Tensor width = flatten(gather(widths, 1, fit.indices));
  const Tensor top = detail::uniform_below(images, rows - height + 1);
  const Tensor left = detail::uniform_below(images, columns - width + 1);
  const Tensor bottom = where(uniform(images, 0, 1) < probability, top + height, top);
  return where(detail::Rectangles{left, top, left + width, bottom}.mask(images), 0, images);
}

Mixed mix(const Tensor& images, const MixOptions& options) {
  detail::expect_batch_of_images("mix", images);
  expect(options.mixup >= 0 && options.cutmix >= 0 && std::isfinite(options.mixup + options.cutmix), "mix",
         "a mixup and a cutmix of 0 or more");
  if (options.cutmix == 0 && options.mixup == 0) return {images, ones({images.size(0)}, {images.device(), DType::f32})};
  const Tensor others = partners(images);
  Mixed blended;
  if (options.mixup > 0) {
    blended.shares = detail::symmetric_beta(images, options.mixup);
    blended.images = cast(others + (per_image(blended.shares) * (detail::widened(images) - others)), images.dtype());
    if (options.cutmix == 0) return blended;
  }
  const detail::Rectangles taken = detail::cutmix_rectangles(images, options.cutmix);
  const auto pixels = static_cast<double>(images.size(2) * images.size(3));
  Mixed cut{where(taken.mask(images), others, images),
            1 - div_no_nan((taken.right - taken.left) * (taken.bottom - taken.top), pixels)};
  if (options.mixup == 0) return cut;
  const Tensor cuts = uniform(images, 0, 1) < 0.5;
  return {where(per_image(cuts), cut.images, blended.images), where(cuts, cut.shares, blended.shares)};
}

Tensor partners(const Tensor& x) {
  expect(x.rank() >= 1 && x.size(0) <= INT32_MAX, "partners", "x[batch, ...]", {x});
  const auto count = static_cast<std::int32_t>(x.size(0));
  std::vector<std::int32_t> indices(count);
  for (std::int32_t i = 0; i < count; ++i) indices[i] = std::min(i ^ 1, count - 1);
  return index_select(detail::apply(detail::Paired(), {x}, x.type()), 0, Tensor(indices, {count}, x.device()));
}

}  // namespace troupe
