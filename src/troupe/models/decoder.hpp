#pragma once

#include <optional>

#include "troupe/models/decoder_family.hpp"
#include "troupe/models/rope.hpp"
#include "troupe/nn/layers.hpp"

namespace troupe::models {

struct TransformerOptions {
  std::int64_t vocabulary = 256;
  std::int64_t context = 0;  ///< The most positions that it takes at once.
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;
  double dropout = 0;
  bool checkpoint_blocks = false;  ///< Keep only each block's input for the backward pass; see `checkpoint`.
};

struct DecoderOptions {
  DecoderFamily family;
  TransformerOptions transformer;
  std::int64_t kv_heads = 0;  ///< A divisor of the heads.
  std::int64_t head_width = 0;
  std::int64_t hidden = 0;  ///< The width inside the MLP.
  double eps = 1e-5;
  bool tie_embeddings = true;

  Rope rope;
  std::int64_t unrotated_every = 0;  ///< Each nth block has no positions at all; 0 for none.
  std::int64_t window = 0;           ///< How many of the last tokens a query sees, its own included; 0 for all.
  std::int64_t full_every = 0;       ///< Each nth block has no window; 0 for none.
  std::optional<Rope> window_rope;   ///< In the blocks with a window, if it is not `rope`.

  std::optional<double> attention_scale;
  double attention_cap = 0;  ///< Unless 0, each score x becomes cap * tanh(x / cap).
  double logit_cap = 0;      ///< Likewise.
};

/// The keys and the values of each block, each [batch, capacity, kv_heads * head_width], by their positions.
struct KeyValueCache {
  std::vector<Tensor> keys;
  std::vector<Tensor> values;
};

struct PassOptions {
  /// Shaped like the tokens: the place of each in its own document. Documents that share a row do not see each other.
  Tensor positions;

  /// With one, a row is one document. Its tokens are written there at their positions, and see all before them.
  KeyValueCache* cache = nullptr;

  /// If given, integer [batch, n]: the only places in each row whose states are wanted.
  Tensor places;
};

/// A transformer that predicts each next token, with the names and layouts of its family in Hugging Face's
/// transformers.
class Decoder : public nn::Module {
 public:
  explicit Decoder(const DecoderOptions& options);

  const DecoderOptions& options() const { return options_; }

  /// The logits [batch, length, vocabulary] for tokens[batch, length].
  Tensor operator()(const Tensor& tokens) const { return logits(states(tokens)); }

  /// What the head gets: [batch, length, width].
  Tensor states(const Tensor& tokens, const PassOptions& options = {}) const;

  /// Of any states[..., width].
  Tensor logits(const Tensor& states) const;

 private:
  struct Projection {
    nn::Parameter weight;
    nn::Parameter bias;
  };

  /// Without a weight it is no layer.
  struct Norm {
    nn::Parameter weight;
    nn::Parameter bias;
  };

  struct Block {
    Norm attention_norm;
    std::vector<Projection> query_key_value;
    Norm query_norm, key_norm;
    Projection attention_out;
    Norm attention_out_norm, mlp_norm;
    std::vector<Projection> mlp_in;
    Projection mlp_out;
    Norm mlp_out_norm;
  };

  /// What the blocks of one kind, with a window or without, make of the positions.
  struct Geometry {
    Tensor cos, sin;
    Tensor spans;
  };

  struct Pass : PassOptions {
    Geometry full, windowed;
  };

  Block make_block(const Module& place) const;
  Norm make_norm(const Module& place, std::string_view name, std::int64_t width) const;

  Tensor embed(const Tensor& tokens, const Tensor& positions) const;
  Geometry geometry(const Tensor& tokens, const Pass& pass, const Rope& rope, std::int64_t window) const;
  Tensor block(const Tensor& x, std::int64_t layer, const Pass& pass) const;
  Tensor attend(const Tensor& x, std::int64_t layer, const Pass& pass) const;
  Tensor feed_forward(const Tensor& x, const Block& block) const;
  Tensor project(const Tensor& x, std::span<const Projection> side_by_side) const;
  Tensor normalize(const Tensor& x, const Norm& norm) const;

  DecoderOptions options_;
  nn::Embedding tokens_;
  nn::Parameter positions_;
  std::vector<Block> blocks_;
  Norm final_norm_;
  nn::Parameter head_;
  nn::Dropout residual_dropout_;
};

}  // namespace troupe::models
