#pragma once

#include "troupe/models/language_model.hpp"

namespace troupe::models {

/// GPT-2 (Radford et al., 2019), with the names and layouts of Hugging Face's GPT2LMHeadModel. The output head is the
/// token embedding.
class Gpt2 final : public LanguageModel {
 public:
  explicit Gpt2(const TransformerOptions& options);

 private:
  /// A linear layer whose weight is [in, out].
  struct Projection {
    nn::Parameter weight;
    nn::Parameter bias;

    Projection(const Module& block, const std::string& name, std::int64_t in, std::int64_t out, double deviation);
    Tensor operator()(const Tensor& x) const;
  };

  struct Block {
    nn::LayerNorm attention_norm;
    Projection attention_in;
    Projection attention_out;
    nn::LayerNorm mlp_norm;
    Projection mlp_in;
    Projection mlp_out;
  };

  Tensor embed(const Tensor& tokens, const Pass& pass) const override;
  Tensor block(const Tensor& x, const Pass& pass) const override;
  Tensor predict(const Tensor& x) const override;

  nn::Embedding tokens_;
  nn::Embedding positions_;
  std::vector<Block> blocks_;
  nn::LayerNorm final_norm_;
  nn::Dropout dropout_;
};

}  // namespace troupe::models
