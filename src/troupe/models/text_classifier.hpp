#pragma once

#include "troupe/models/encoder.hpp"

namespace troupe::models {

struct TextClassifierOptions {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;  ///< The most positions that it takes.
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;  ///< A multiple of `heads`.
  std::int64_t classes = 0;
  double dropout = 0;  ///< Of whole tokens, and of the values that join the residual stream or leave it.
};

/// A transformer's encoder that normalises before each branch (Xiong et al., 2020), with learnt positions. The mean of
/// its outputs over a text gives the classes.
class TextClassifier : public nn::Module {
 public:
  explicit TextClassifier(const TextClassifierOptions& options);

  /// The logits [batch, classes] for tokens[batch, positions]. Token 0 pads a text at its end, and has no effect.
  Tensor operator()(const Tensor& tokens) const { return classify(features(tokens)); }

  /// Its two halves, between which a text is [width].
  Tensor features(const Tensor& tokens) const;
  Tensor classify(const Tensor& features) const { return head_(dropout_(features)); }

 private:
  Tensor embed(const Tensor& tokens) const;

  nn::Embedding tokens_;
  nn::Embedding positions_;
  Encoder encoder_;
  nn::LayerNorm final_norm_;
  nn::Linear head_;
  nn::Dropout dropout_;
};

}  // namespace troupe::models
