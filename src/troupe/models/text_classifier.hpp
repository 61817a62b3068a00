#pragma once

#include "troupe/nn/layers.hpp"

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
  Tensor operator()(const Tensor& tokens) const;

 private:
  struct Block {
    nn::LayerNorm attention_norm;
    nn::Linear attention_in;
    nn::Linear attention_out;
    nn::LayerNorm mlp_norm;
    nn::Linear mlp_in;
    nn::Linear mlp_out;
  };

  Tensor embed(const Tensor& tokens) const;
  Tensor attend(const Block& block, const Tensor& x, const Tensor& lengths) const;

  TextClassifierOptions options_;
  nn::Embedding tokens_;
  nn::Embedding positions_;
  std::vector<Block> blocks_;
  nn::LayerNorm final_norm_;
  nn::Linear head_;
  nn::Dropout dropout_;
};

}  // namespace troupe::models
