#pragma once

#include "troupe/nn/layers.hpp"

namespace troupe::models {

struct ResNetOptions {
  int depth = 50;  ///< 18, 34, 50, 101 or 152.
  std::int64_t channels = 3;
  std::int64_t classes = 1000;
  std::int64_t width = 64;          ///< Of the first stage; each later one doubles it.
  bool checkpoint_blocks = false;   ///< Keep only each block's input for the backward pass; see `checkpoint`.
  bool transformers_names = false;  ///< Those of Hugging Face's transformers, in place of torchvision's.
};

/// ResNet (He et al., 2016) as torchvision builds and names it: a block strides in its 3x3 convolution.
class ResNet : public nn::Module {
 public:
  explicit ResNet(const ResNetOptions& options);

  Tensor operator()(const Tensor& images) const { return classify(features(images)); }

  /// Its two halves, between which an image is a vector.
  Tensor features(const Tensor& images) const;
  Tensor classify(const Tensor& features) const { return head_(features); }

 private:
  /// A convolution and its BatchNorm.
  struct Unit {
    nn::Conv2d conv;
    nn::BatchNorm norm;

    Tensor operator()(const Tensor& x) const { return norm(conv(x)); }
  };

  struct Block {
    std::vector<Unit> units;
    std::optional<Unit> shortcut;

    Tensor operator()(const Tensor& x) const;
  };

  struct UnitShape;
  struct UnitNames;
  Unit make_unit(const Module& parent, const UnitNames& names, const UnitShape& shape) const;
  Block make_block(const Module& place, const std::vector<UnitShape>& shapes) const;

  ResNetOptions options_;
  Unit stem_;
  std::vector<Block> blocks_;
  nn::Linear head_;
};

}  // namespace troupe::models
