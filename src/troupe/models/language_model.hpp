#pragma once

#include <functional>

#include "troupe/nn/layers.hpp"

namespace troupe::models {

struct TransformerOptions {
  std::int64_t vocabulary = 256;
  std::int64_t context = 0;  ///< The most positions that it takes at once.
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t width = 0;  ///< A multiple of `heads`.
  double dropout = 0;
  bool checkpoint_blocks = false;  ///< Keep only each block's input for the backward pass; see `checkpoint`.
};

/// The keys and values of the positions that a model has seen, so that it can go on from there.
class KeyValueCache {
 public:
  explicit KeyValueCache(std::int64_t layers) : layers_(layers) {}

  std::int64_t positions() const {
    return layers_.empty() || layers_.front().empty() ? 0 : layers_.front().front().size(2);
  }

  /// Computes `logits` along with what is cached, and lets go of the history of both.
  Tensor settle(const Tensor& logits);

 private:
  friend class LanguageModel;

  /// Appends a layer's new keys and values [batch, heads, positions, width], and replaces them with all so far.
  void extend(std::size_t layer, Tensor& keys, Tensor& values);

  std::vector<std::vector<Tensor>> layers_;
};

/// A model that predicts each next token.
class LanguageModel : public nn::Module {
 public:
  explicit LanguageModel(const TransformerOptions& options);
  virtual ~LanguageModel() = default;

  const TransformerOptions& options() const { return options_; }

  /// The logits [batch, positions, vocabulary] for tokens[batch, positions], which follow those in the cache if one is
  /// given.
  Tensor operator()(const Tensor& tokens, KeyValueCache* cache = nullptr) const;

 protected:
  /// Where the tokens stand, and what an attention layer does with its keys and values.
  struct Pass {
    std::int64_t first = 0;
    KeyValueCache* cache = nullptr;
    std::size_t layer = 0;
  };

  /// [batch, positions, heads * width] as [batch, heads, positions, width].
  Tensor to_heads(const Tensor& x) const;

  /// Causal attention over these and the cached positions, with the heads joined again.
  Tensor attend(const Tensor& q, Tensor k, Tensor v, const Pass& pass) const;

 private:
  virtual Tensor embed(const Tensor& tokens, const Pass& pass) const = 0;
  virtual Tensor block(const Tensor& x, const Pass& pass) const = 0;
  virtual Tensor predict(const Tensor& x) const = 0;

  TransformerOptions options_;
};

struct SamplingOptions {
  std::int64_t tokens = 0;  ///< How many to generate.
  double temperature = 1;   ///< 0 always takes the likeliest.
  std::int64_t top_k = 0;   ///< Draw among this many of the likeliest; 0 for all.
  std::uint64_t seed = 0;
  Device device;
  std::optional<std::int32_t> end;  ///< A token at which to stop, and which is not handed over.
};

/// Continues a prompt of at least one token, and hands over each new token as it comes. It moves the model to the
/// device and switches it to evaluation. When the context is full, the model starts again from the later half of it.
void generate(const LanguageModel& model, std::vector<std::int32_t> prompt, const SamplingOptions& options,
              const std::function<void(std::int32_t)>& emit);

}  // namespace troupe::models
