#include "troupe/models/text_classifier.hpp"

#include "troupe/ops/creation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

/// Each branch starts at zero, so the model starts as a bag of words, which is most of what a small corpus teaches.
EncoderBlock silent_block() {
  return {.query_key_value = {"attention_in"},
          .attention_out = "attention_out",
          .attention_norm = "attention_norm",
          .mlp_in = "mlp_in",
          .mlp_out = "mlp_out",
          .mlp_norm = "mlp_norm",
          .normalizes_first = true,
          .approximates_gelu = true,
          .first_in = {},
          .first_out = nn::Init::constant(0)};
}

}  // namespace

TextClassifier::TextClassifier(const TextClassifierOptions& options)
    : tokens_(*this, "tokens", options.vocabulary, options.width, nn::Init::normal(0.02)),
      positions_(*this, "positions", options.context, options.width, nn::Init::normal(0.02)),
      encoder_(*this, "layers", silent_block(),
               {.layers = options.layers,
                .heads = options.heads,
                .width = options.width,
                .hidden = 2 * options.width,
                .eps = 1e-5,
                .dropout = options.dropout}),
      final_norm_(*this, "norm", options.width),
      head_(*this, "head", options.width, options.classes),
      dropout_(*this, options.dropout) {}

Tensor TextClassifier::features(const Tensor& tokens) const {
  const Tensor present = tokens != 0;
  const Tensor lengths = sum(present, {1});
  const Tensor x = encoder_(embed(tokens), {.lengths = lengths});
  const Tensor total = sum(where(reshape(present, {tokens.size(0), -1, 1}), final_norm_(x), 0), {1});
  const Tensor count = cast(reshape(where(lengths > 0, lengths, 1), {-1, 1}), total.dtype());
  return cast(total / count, x.dtype());
}

Tensor TextClassifier::embed(const Tensor& tokens) const {
  const Tensor words = tokens_(tokens);
  const Tensor kept =
      dropout_(ones({tokens.size(0), tokens.size(1), 1}, {.device = words.device(), .dtype = words.dtype()}));
  return dropout_((words * kept) + cast(slice(positions_.weight, 0, 0, tokens.size(1)), words.dtype()));
}

}  // namespace troupe::models
