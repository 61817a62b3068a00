#pragma once

#include "troupe/models/language_model.hpp"

namespace troupe::models {

struct LlamaOptions {
  TransformerOptions transformer;  ///< Its dropout is that of the attention weights.
  std::int64_t kv_heads = 0;       ///< A divisor of the heads.
  std::int64_t hidden = 0;         ///< The width inside the MLP.
  double rope_theta = 10000;
  double eps = 1e-5;
  bool tie_embeddings = true;
};

/// Llama (Touvron et al., 2023), with the names and layouts of Hugging Face's LlamaForCausalLM.
class Llama final : public LanguageModel {
 public:
  explicit Llama(const LlamaOptions& options);

 private:
  struct Block {
    nn::RmsNorm attention_norm;
    nn::Linear query, key, value, attention_out;
    nn::RmsNorm mlp_norm;
    nn::Linear gate, up, down;
  };

  Tensor embed(const Tensor& tokens, const Pass& pass) const override;
  Tensor block(const Tensor& x, const Pass& pass) const override;
  Tensor predict(const Tensor& x) const override;

  double rope_theta_;
  nn::Embedding tokens_;
  std::vector<Block> blocks_;
  nn::RmsNorm final_norm_;
  nn::Parameter head_;
};

}  // namespace troupe::models
