#include "troupe/models/llama.hpp"

#include "troupe/ops/attention.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

const nn::Init init = nn::Init::normal(0.02);

/// Several linear layers on one input, as one matrix product. Not for the one position of a token that is generated,
/// where joining the weights takes longer than using them.
std::vector<Tensor> side_by_side(const Tensor& x, std::initializer_list<nn::Linear> layers) {
  if (x.size(1) == 1) {
    std::vector<Tensor> results;
    for (const nn::Linear& layer : layers) results.push_back(layer(x));
    return results;
  }
  std::vector<Tensor> weights;
  Shape widths;
  for (const nn::Linear& layer : layers) {
    weights.push_back(cast(layer.weight, x.dtype()));
    widths.push_back(layer.weight.shape()[0]);
  }
  return split(linear(x, concat(weights, 0)), widths, -1);
}

}  // namespace

Llama::Llama(const LlamaOptions& options)
    : LanguageModel(options.transformer),
      rope_theta_(options.rope_theta),
      tokens_(*this, "model.embed_tokens", options.transformer.vocabulary, options.transformer.width, init),
      final_norm_(*this, "model.norm", options.transformer.width, options.eps),
      // A head is a table of the tokens too, and is quantized as one.
      head_(options.tie_embeddings
                ? tokens_.weight
                : nn::Embedding(*this, "lm_head", options.transformer.vocabulary, options.transformer.width, init)
                      .weight) {
  const std::int64_t width = options.transformer.width;
  const std::int64_t heads = options.transformer.heads;
  detail::expect(options.kv_heads >= 1 && heads % options.kv_heads == 0 && width / heads % 2 == 0, "llama",
                 "kv_heads that divide the heads, and heads of an even width");
  const std::int64_t kv_width = width / heads * options.kv_heads;
  const nn::LinearOptions plain{.bias = false, .init = init};
  for (std::int64_t i = 0; i < options.transformer.layers; ++i) {
    const Module layer(*this, "model.layers." + std::to_string(i));
    blocks_.push_back({.attention_norm = {layer, "input_layernorm", width, options.eps},
                       .query = {layer, "self_attn.q_proj", width, width, plain},
                       .key = {layer, "self_attn.k_proj", width, kv_width, plain},
                       .value = {layer, "self_attn.v_proj", width, kv_width, plain},
                       .attention_out = {layer, "self_attn.o_proj", width, width, plain},
                       .mlp_norm = {layer, "post_attention_layernorm", width, options.eps},
                       .gate = {layer, "mlp.gate_proj", width, options.hidden, plain},
                       .up = {layer, "mlp.up_proj", width, options.hidden, plain},
                       .down = {layer, "mlp.down_proj", options.hidden, width, plain}});
  }
}

Tensor Llama::embed(const Tensor& tokens, const Pass& /*pass*/) const { return tokens_(tokens); }

Tensor Llama::block(const Tensor& x, const Pass& pass) const {
  const Block& block = blocks_[pass.layer];
  const auto qkv = side_by_side(block.attention_norm(x), {block.query, block.key, block.value});
  const Tensor q = rotary(to_heads(qkv[0]), pass.first, rope_theta_);
  const Tensor k = rotary(to_heads(qkv[1]), pass.first, rope_theta_);
  const Tensor y = x + block.attention_out(attend(q, k, to_heads(qkv[2]), pass));
  const auto gate_and_up = side_by_side(block.mlp_norm(y), {block.gate, block.up});
  return y + block.down(swiglu(gate_and_up[0], gate_and_up[1]));
}

Tensor Llama::predict(const Tensor& x) const { return linear(final_norm_(x), head_); }

}  // namespace troupe::models
