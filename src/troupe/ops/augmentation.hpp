#pragma once

// Random changes to floating-point images[batch, channels, height, width], distributed as torchvision's are. Each image
// has draws of its own, which in a job follow from the seed, the step and its place in the batch.

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct ColorJitterOptions {
  double brightness = 0;  ///< Each of these three is scaled by 1 - this to 1 + this.
  double contrast = 0;
  double saturation = 0;
  double hue = 0;  ///< It turns by up to this share of the circle either way; at most 0.5.
};

/// Changes the four in that order, in grey or colour images with values from 0 to 1.
Tensor color_jitter(const Tensor& images, const ColorJitterOptions& options);

/// Turns by up to so many degrees either way. The corners that come in are 0.
Tensor random_rotation(const Tensor& images, double degrees);

struct RandAugmentOptions {
  double magnitude = 9;  ///< From 0 to 30.
  int operations = 2;
};

/// Applies a few of RandAugment's 14 operations to grey or colour images with values from 0 to 1.
Tensor rand_augment(const Tensor& images, const RandAugmentOptions& options = {});

/// With this probability, sets a rectangle of 2% to 33% of an image to 0.
Tensor random_erasing(const Tensor& images, double probability);

/// Each is the parameter of a symmetric beta distribution, or 0 for off. With both, each image takes one of them.
struct MixOptions {
  double mixup = 0;   ///< Blends an image with its partner.
  double cutmix = 0;  ///< Takes a rectangle from its partner.
};

struct Mixed {
  Tensor images;
  Tensor shares;  ///< f32[batch]: how much of each image is its own. Its partner's target has the rest of the loss.
};

Mixed mix(const Tensor& images, const MixOptions& options);

/// x[batch, ...] with samples 0 and 1 swapped, 2 and 3, and so on; an odd last one is its own partner. So micro-batches
/// of any even size make the same pairs.
Tensor partners(const Tensor& x);

}  // namespace troupe
