#pragma once

#include "troupe/models/mlp.hpp"

namespace troupe::models {

struct CnnOptions {
  Shape image;  ///< [channels, height, width]
  std::vector<std::int64_t> channels;
  std::vector<std::int64_t> hidden;
  std::int64_t classes = 0;
  double dropout = 0;
};

/// For each number of channels a stage ("stages.N"): 3x3 convolution, BatchNorm, ReLU and 2x2 max-pooling. Then an Mlp.
class Cnn : public nn::Module {
 public:
  explicit Cnn(const CnnOptions& options);

  /// What the last Linear gets: [batch, width].
  Tensor features(const Tensor& images) const;
  Tensor classify(const Tensor& features) const { return classifier_.classify(features); }

  Tensor operator()(const Tensor& images) const { return classify(features(images)); }

 private:
  struct Stage {
    nn::Conv2d conv;
    nn::BatchNorm norm;
  };

  std::vector<Stage> stages_;
  Mlp classifier_;
};

}  // namespace troupe::models
