#pragma once

#include <functional>
#include <string_view>

#include "troupe/nn/layers.hpp"

namespace troupe::models {

/// What the blocks of a family of encoders are made of, whatever their sizes. The names are those within a block, as
/// Hugging Face's transformers has them. The defaults are BERT's.
struct EncoderBlock {
  std::vector<std::string_view> query_key_value{"attention.self.query", "attention.self.key",
                                                "attention.self.value"};  ///< Or one name, for one matrix.
  std::string_view attention_out = "attention.output.dense";
  std::string_view attention_norm = "attention.output.LayerNorm";
  std::string_view mlp_in = "intermediate.dense";
  std::string_view mlp_out = "output.dense";
  std::string_view mlp_norm = "output.LayerNorm";
  std::string_view attention_scale, mlp_scale;  ///< If given, a learnt factor for each value that a branch adds.

  bool normalizes_first = false;  ///< Whether a branch normalises its input, and not its sum with that.
  bool approximates_gelu = false;
  std::optional<nn::Init> first_in = nn::Init::normal(0.02);  ///< The first values of the layers that begin a branch,
  std::optional<nn::Init> first_out = first_in;               ///< and of those that end one.
};

struct EncoderOptions {
  std::int64_t layers = 12;
  std::int64_t heads = 12;
  std::int64_t width = 768;    ///< A multiple of `heads`.
  std::int64_t hidden = 3072;  ///< The width inside the MLP.
  double eps = 1e-12;
  double dropout = 0;  ///< Of what joins the residual stream.
  double attention_dropout = 0;
  bool checkpoint_blocks = false;  ///< Keep only each block's input for the backward pass; see `checkpoint`.
};

struct EncoderPass {
  Tensor lengths, spans;  ///< Which keys a query sees, as for `attention`.

  /// If given, it picks the places that are needed out of states[batch, positions, width], and the last block computes
  /// only those.
  std::function<Tensor(const Tensor&)> wanted;
};

/// The blocks of a transformer in which attention goes both ways (Vaswani et al., 2017).
class Encoder : public nn::Module {
 public:
  Encoder(const Module& parent, const std::string& name, const EncoderBlock& form, const EncoderOptions& options);

  /// For x[batch, positions, width].
  Tensor operator()(const Tensor& x, const EncoderPass& pass = {}) const;

 private:
  /// Attention or the MLP, with its way into the residual stream.
  struct Branch {
    std::vector<nn::Linear> in;
    nn::Linear out;
    nn::LayerNorm norm;
    nn::Parameter scale;
  };

  struct Block {
    Branch attention, mlp;
  };

  Tensor block(const Tensor& x, const Block& block, const EncoderPass& pass) const;
  Tensor attend(const Tensor& qkv, const EncoderPass& pass) const;
  Tensor enter(const Branch& branch, const Tensor& x) const;
  Tensor leave(const Branch& branch, const Tensor& x, const Tensor& inner) const;

  EncoderBlock form_;
  EncoderOptions options_;
  std::vector<Block> blocks_;
  nn::Dropout dropout_;
};

}  // namespace troupe::models
