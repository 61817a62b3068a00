#pragma once

#include <functional>

#include "troupe/jobs/detail/heads.hpp"
#include "troupe/ops/augmentation.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// The augmentations that run in the training step, on the device: from colour jitter to MixUp and CutMix. Cropping and
/// flipping are the loader's, which then decodes less.
class Mixing {
 public:
  /// Reads the job's keys, if its inputs are images.
  Mixing(const Config& config, data::Splits data);

  /// What the task is to be made of.
  const data::Splits& data() const { return data_; }

  /// `model` gives the last layer's outputs for images. Only training is augmented.
  Output operator()(const Batch& batch, const std::function<Tensor(const Tensor&)>& model, const Head& head) const;

 private:
  /// All that changes an image by itself.
  Tensor augmented(const Tensor& inputs) const;

  data::Splits data_;
  double rotation_ = 0;
  std::optional<RandAugmentOptions> rand_augment_;
  std::optional<ColorJitterOptions> jitter_;
  double erasing_ = 0;
  MixOptions mix_;
};

}  // namespace troupe::detail
