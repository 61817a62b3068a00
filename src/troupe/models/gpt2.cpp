#include "troupe/models/gpt2.hpp"

#include <cmath>

#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

constexpr double spread = 0.02;

}  // namespace

Gpt2::Projection::Projection(const Module& block, const std::string& name, std::int64_t in, std::int64_t out,
                             double deviation)
    : weight(block, name + ".weight", {in, out}, nn::Init::normal(deviation)),
      bias(block, name + ".bias", {out}, nn::Init::constant(0)) {
  weight.set_output_dim(1);
}

Tensor Gpt2::Projection::operator()(const Tensor& x) const {
  return matmul(x, cast(weight, x.dtype()), cast(bias, x.dtype()));
}

Gpt2::Gpt2(const TransformerOptions& options)
    : LanguageModel(options),
      tokens_(*this, "transformer.wte", options.vocabulary, options.width, nn::Init::normal(spread)),
      positions_(*this, "transformer.wpe", options.context, options.width, nn::Init::normal(spread)),
      final_norm_(*this, "transformer.ln_f", options.width),
      dropout_(*this, options.dropout) {
  const std::int64_t width = options.width;
  // What writes to the residual stream starts smaller, the more there are of them.
  const double residual_spread = spread / std::sqrt(2 * options.layers);
  for (std::int64_t i = 0; i < options.layers; ++i) {
    const Module layer(*this, "transformer.h." + std::to_string(i));
    blocks_.push_back({.attention_norm = {layer, "ln_1", width},
                       .attention_in = {layer, "attn.c_attn", width, 3 * width, spread},
                       .attention_out = {layer, "attn.c_proj", width, width, residual_spread},
                       .mlp_norm = {layer, "ln_2", width},
                       .mlp_in = {layer, "mlp.c_fc", width, 4 * width, spread},
                       .mlp_out = {layer, "mlp.c_proj", 4 * width, width, residual_spread}});
  }
}

Tensor Gpt2::embed(const Tensor& tokens, const Pass& pass) const {
  const Tensor x = tokens_(tokens);
  return dropout_(x + cast(slice(positions_.weight, 0, pass.first, pass.first + tokens.size(1)), x.dtype()));
}

Tensor Gpt2::block(const Tensor& x, const Pass& pass) const {
  const Block& block = blocks_[pass.layer];
  const auto qkv = split(block.attention_in(block.attention_norm(x)), Shape(3, options().width), -1);
  const Tensor y =
      x + dropout_(block.attention_out(attend(to_heads(qkv[0]), to_heads(qkv[1]), to_heads(qkv[2]), pass)));
  return y + dropout_(block.mlp_out(gelu_tanh(block.mlp_in(block.mlp_norm(y)))));
}

Tensor Gpt2::predict(const Tensor& x) const { return linear(final_norm_(x), tokens_.weight); }

}  // namespace troupe::models
