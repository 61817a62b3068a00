#pragma once

// What the augmentations do once they have drawn their numbers. Images are f32[batch, 1 or 3, height, width] with
// values from 0 to 1, and there is a number for each of them.

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// A factor of 1 changes nothing.
Tensor adjust_brightness(const Tensor& images, const Tensor& factors);
Tensor adjust_contrast(const Tensor& images, const Tensor& factors);
Tensor adjust_saturation(const Tensor& images, const Tensor& factors);

/// By shares of the circle.
Tensor adjust_hue(const Tensor& images, const Tensor& turns);

enum class Adjustment : std::uint8_t {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  autocontrast,
  equalize,
  count
};

/// One of RandAugment's operations for each image, by its i32 number, with a strength from -1 to 1.
Tensor adjust(const Tensor& images, const Tensor& choices, const Tensor& strengths);

/// numbers[batch] as [batch, 1, 1, 1].
Tensor per_image(const Tensor& numbers);

}  // namespace troupe::detail
