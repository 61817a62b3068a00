#pragma once

// The transformer of Vaswani et al. (2017), with PyTorch's parameter names and defaults. Positions are the caller's to
// add.

#include <functional>

#include "troupe/nn/layers.hpp"

namespace troupe::nn {

/// Which keys a query sees.
struct AttentionMask {
  bool causal = false;  ///< Only those up to its own place.
  Tensor lengths;       ///< If given, integer [batch]: the keys from there on are padding.
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool batch_first = false;  ///< Whether sequences are [batch, positions, width], not [positions, batch, width].
};

struct MultiheadAttention : Module {
  Parameter in_proj_weight;  ///< [3 * width, width]: for queries, keys and values.
  Parameter in_proj_bias;
  Linear out_proj;
  std::int64_t heads;
  MultiheadAttentionOptions options;

  MultiheadAttention(const Module& parent, const std::string& name, std::int64_t width, std::int64_t heads,
                     const MultiheadAttentionOptions& options = {});

  /// The queries come from x, and the keys and values from `memory`, or else from x too.
  Tensor operator()(const Tensor& x, const Tensor& memory = {}, const AttentionMask& mask = {}) const;
};

struct TransformerOptions {
  std::int64_t layers = 6;
  std::int64_t feed_forward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation;  ///< relu unless given.
  double eps = 1e-5;
  bool batch_first = false;  ///< Whether sequences are [batch, positions, width], not [positions, batch, width].
  bool norm_first = false;   ///< Whether a block normalises its input, not its sum with that.
  bool final_norm = false;   ///< Whether the layers are followed by a LayerNorm, "norm".
};

/// What the encoder and the decoder share. Each layer has first values of its own.
class TransformerStack : public Module {
 protected:
  TransformerStack(bool decoder, const Module& parent, const std::string& name, std::int64_t width, std::int64_t heads,
                   TransformerOptions options);

  Tensor run(const Tensor& x, const AttentionMask& mask, const Tensor& memory, const Tensor& memory_lengths) const;

 private:
  struct Layer {
    MultiheadAttention self_attention;
    std::optional<MultiheadAttention> cross_attention;
    Linear up, down;
    std::vector<LayerNorm> norms;  ///< One for each block.
  };

  TransformerOptions options_;
  std::vector<Layer> layers_;
  std::optional<LayerNorm> norm_;
};

struct TransformerEncoder : TransformerStack {
  TransformerEncoder(const Module& parent, const std::string& name, std::int64_t width, std::int64_t heads,
                     const TransformerOptions& options = {})
      : TransformerStack(false, parent, name, width, heads, options) {}

  Tensor operator()(const Tensor& x, const AttentionMask& mask = {}) const { return run(x, mask, {}, {}); }
};

struct TransformerDecoder : TransformerStack {
  TransformerDecoder(const Module& parent, const std::string& name, std::int64_t width, std::int64_t heads,
                     const TransformerOptions& options = {})
      : TransformerStack(true, parent, name, width, heads, options) {}

  /// x attends to itself under the mask, which as in PyTorch is not causal unless told, and then to the encoder's
  /// `memory`, of which `memory_lengths` may mark padding.
  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMask& mask = {},
                    const Tensor& memory_lengths = {}) const {
    return run(x, mask, memory, memory_lengths);
  }
};

}  // namespace troupe::nn
