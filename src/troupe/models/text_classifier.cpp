#include "troupe/models/text_classifier.hpp"

#include "troupe/ops/attention.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {

TextClassifier::TextClassifier(const TextClassifierOptions& options)
    : options_(options),
      tokens_(*this, "tokens", options.vocabulary, options.width, nn::Init::normal(0.02)),
      positions_(*this, "positions", options.context, options.width, nn::Init::normal(0.02)),
      final_norm_(*this, "norm", options.width),
      head_(*this, "head", options.width, options.classes),
      dropout_(*this, options.dropout) {
  const std::int64_t width = options.width;
  detail::expect(options.heads >= 1 && width % options.heads == 0, "a text classifier",
                 "a width that is a multiple of its heads");
  // Each branch starts at zero, so the model starts as a bag of words, which is most of what a small corpus teaches.
  const nn::LinearOptions silent{.init = nn::Init::constant(0)};
  for (std::int64_t i = 0; i < options.layers; ++i) {
    const Module layer(*this, "layers." + std::to_string(i));
    blocks_.push_back({.attention_norm = {layer, "attention_norm", width},
                       .attention_in = {layer, "attention_in", width, 3 * width},
                       .attention_out = {layer, "attention_out", width, width, silent},
                       .mlp_norm = {layer, "mlp_norm", width},
                       .mlp_in = {layer, "mlp_in", width, 2 * width},
                       .mlp_out = {layer, "mlp_out", 2 * width, width, silent}});
  }
}

Tensor TextClassifier::operator()(const Tensor& tokens) const {
  const Tensor present = tokens != 0;
  const Tensor lengths = sum(present, {1});
  Tensor x = embed(tokens);
  for (const Block& block : blocks_) {
    x = x + dropout_(attend(block, x, lengths));
    x = x + dropout_(block.mlp_out(gelu_tanh(block.mlp_in(block.mlp_norm(x)))));
  }
  const Tensor total = sum(where(reshape(present, {tokens.size(0), -1, 1}), final_norm_(x), 0), {1});
  const Tensor count = cast(reshape(where(lengths > 0, lengths, 1), {-1, 1}), total.dtype());
  return head_(dropout_(cast(total / count, x.dtype())));
}

Tensor TextClassifier::embed(const Tensor& tokens) const {
  const Tensor words = tokens_(tokens);
  const Tensor kept =
      dropout_(ones({tokens.size(0), tokens.size(1), 1}, {.device = words.device(), .dtype = words.dtype()}));
  return dropout_((words * kept) + cast(slice(positions_.weight, 0, 0, tokens.size(1)), words.dtype()));
}

Tensor TextClassifier::attend(const Block& block, const Tensor& x, const Tensor& lengths) const {
  auto qkv = split(block.attention_in(block.attention_norm(x)), Shape(3, options_.width), -1);
  for (Tensor& part : qkv) part = transpose(reshape(part, {x.size(0), x.size(1), options_.heads, -1}), 1, 2);
  return block.attention_out(flatten(transpose(attention(qkv[0], qkv[1], qkv[2], {.lengths = lengths}), 1, 2), 2));
}

}  // namespace troupe::models
