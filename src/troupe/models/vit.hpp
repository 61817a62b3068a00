#pragma once

#include "troupe/models/encoder.hpp"

namespace troupe::models {

struct VitOptions {
  /// DINOv2 (Oquab et al., 2023) scales its branches, and its head also gets the mean of the patches.
  enum class Family : std::uint8_t { vit, dinov2 };

  Family family = Family::vit;
  EncoderOptions encoder;
  std::int64_t channels = 3;
  std::int64_t patch = 16;
  std::int64_t image_size = 224;  ///< For which its positions are learnt. For other sizes they are interpolated.
  std::int64_t outputs = 1000;
};

/// The vision transformer (Dosovitskiy et al., 2021), with transformers' names for its image classifier.
class Vit : public nn::Module {
 public:
  explicit Vit(const VitOptions& options);

  /// [batch, outputs] for images[batch, channels, height, width]. Pixels beyond the last whole patch are left out.
  Tensor operator()(const Tensor& images) const { return classify(features(images)); }

  /// Its two halves, between which an image is a vector.
  Tensor features(const Tensor& images) const;
  Tensor classify(const Tensor& features) const { return head_(features); }

 private:
  Tensor embed(const Tensor& images) const;
  Tensor positions(std::int64_t rows, std::int64_t columns) const;

  VitOptions options_;
  Module body_;
  nn::Conv2d patches_;
  nn::Parameter class_token_, positions_;
  Encoder encoder_;
  nn::LayerNorm norm_;
  nn::Linear head_;
  nn::Dropout dropout_;
};

}  // namespace troupe::models
