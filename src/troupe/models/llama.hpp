#pragma once

#include "troupe/models/decoder.hpp"

namespace troupe::models {

struct LlamaOptions {
  TransformerOptions transformer;  ///< Its dropout is that of the attention weights.
  std::int64_t kv_heads = 0;       ///< A divisor of the heads.
  std::int64_t hidden = 0;         ///< The width inside the MLP.
  double rope_theta = 10000;
  double eps = 1e-5;
  bool tie_embeddings = true;
};

/// Llama (Touvron et al., 2023).
class Llama final : public Decoder {
 public:
  explicit Llama(const LlamaOptions& options);
};

}  // namespace troupe::models
