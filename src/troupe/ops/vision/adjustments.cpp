#include "troupe/ops/detail/adjustments.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe::detail {
namespace {

Tensor in_gray(const Tensor& images) { return images.size(1) == 1 ? images : rgb_to_gray(images); }

Tensor mean_level(const Tensor& gray) { return mean(gray, {2, 3}, true); }

/// Of whole numbers in floats, rounded down also by a division that is a little off.
Tensor quotient(const Tensor& a, const TensorOrNumber& b) { return floor((a + 0.5) / b); }

/// Moves towards the base for a factor below 1, and away from it for one above.
Tensor scaled_from(const TensorOrNumber& base, const Tensor& images, const Tensor& factors) {
  return clamp((per_image(factors) * images) + ((1 - per_image(factors)) * base), 0, 1);
}

/// As Pillow does it, which leaves the outermost pixels as they are.
Tensor smoothed(const Tensor& images) {
  const auto inside = [&](int dim) {
    const Tensor places = arange(images.size(dim), {images.device(), DType::i32});
    return places > 0 && places < images.size(dim) - 1;
  };
  const Tensor kernel(std::vector<float>{1, 1, 1, 1, 5, 1, 1, 1, 1}, {3, 3}, images.device());
  return where(unsqueeze(inside(2), 1) && inside(3), filter2d(images, kernel / 13), images);
}

/// Spreads the i32 levels of each channel so that all are about equally common.
Tensor equalized(const Tensor& levels) {
  const std::int64_t planes = levels.size(0) * levels.size(1);
  const std::int64_t pixels = levels.size(2) * levels.size(3);
  // One thread counts a line, so a large image is counted row by row.
  const Tensor lines = reshape(levels, {planes, pixels > 4096 ? levels.size(2) : 1, -1});
  const Tensor none = zeros({planes, lines.size(1), 256}, {levels.device(), DType::i32});
  const Tensor counts = cast(sum(scatter_add(none, 2, lines, fill(lines, 1)), {1}), DType::f32);
  const Tensor flat = reshape(levels, {planes, pixels});
  const Tensor step = quotient(pixels - gather(counts, 1, amax(flat, {1}, true)), 255);
  const Tensor spread = clamp_max(quotient(cumsum(counts, 1) - counts + quotient(step, 2), step), 255);
  const Tensor table = where(step == 0, arange(256, {levels.device(), DType::f32}), spread);
  return reshape(gather(table / 255, 1, flat), levels.shape());
}

/// The operation that each image has drawn.
struct Chosen {
  Tensor choices;
  Tensor strengths;

  Tensor is(Adjustment one) const { return choices == static_cast<int>(one); }
  Tensor strength(Adjustment one) const { return where(is(one), strengths, 0); }
};

Tensor with_geometry(const Tensor& images, const Chosen& chosen) {
  const auto shear = [&](Adjustment way) { return rad2deg(atan(0.3 * chosen.strength(way))); };
  const auto shift = [&](Adjustment way, int dim) {
    return trunc(chosen.strength(way) * (150.0 / 331 * static_cast<double>(images.size(dim))));
  };
  return affine(images,
                {.shear_x = shear(Adjustment::shear_x),
                 .shear_y = shear(Adjustment::shear_y),
                 .degrees = 30 * chosen.strength(Adjustment::rotate),
                 .right = shift(Adjustment::translate_x, 3),
                 .down = shift(Adjustment::translate_y, 2)},
                {.interpolation = Interpolation::nearest});
}

}  // namespace

Tensor per_image(const Tensor& numbers) { return reshape(numbers, {numbers.size(), 1, 1, 1}); }

Tensor adjust_brightness(const Tensor& images, const Tensor& factors) { return scaled_from(0, images, factors); }

Tensor adjust_contrast(const Tensor& images, const Tensor& factors) {
  return scaled_from(mean_level(in_gray(images)), images, factors);
}

Tensor adjust_saturation(const Tensor& images, const Tensor& factors) {
  return scaled_from(in_gray(images), images, factors);
}

Tensor adjust_hue(const Tensor& images, const Tensor& turns) {
  if (images.size(1) == 1) return images;
  const Tensor degrees(std::vector<float>{360, 0, 0}, {3, 1, 1}, images.device());
  return hsv_to_rgb(rgb_to_hsv(images) + (per_image(turns) * degrees));
}

// A traced step cannot branch. So each kind of operation is computed for all images at once, and each takes its own.
Tensor adjust(const Tensor& images, const Tensor& choices, const Tensor& strengths) {
  using enum Adjustment;
  const Chosen chosen{choices, strengths};
  const Tensor gray = in_gray(images);
  const Tensor levels = round(255 * clamp(images, 0, 1));
  const Tensor factors = 1 + (0.9 * strengths);
  const Tensor coarseness = per_image(round(exp2(round(4 * abs(strengths)))));
  const Tensor least = amin(images, {2, 3}, true);
  const Tensor range = amax(images, {2, 3}, true) - least;
  const std::pair<Adjustment, Tensor> others[] = {
      {brightness, adjust_brightness(images, factors)},
      {color, scaled_from(gray, images, factors)},
      {contrast, scaled_from(mean_level(gray), images, factors)},
      {sharpness, scaled_from(smoothed(images), images, factors)},
      {posterize, quotient(levels, coarseness) * coarseness / 255},
      {solarize, where(images >= 1 - per_image(abs(strengths)), 1 - images, images)},
      {autocontrast, where(range > 0, div_no_nan(images - least, range), images)},
      {equalize, equalized(cast(levels, DType::i32))}};
  Tensor adjusted = with_geometry(images, chosen);
  for (const auto& [one, result] : others) adjusted = where(per_image(chosen.is(one)), result, adjusted);
  return adjusted;
}

}  // namespace troupe::detail
