#include "troupe/models/decoder.hpp"

#include <fmt/format.h>

#include <cmath>

#include "troupe/graph/autodiff.hpp"
#include "troupe/ops/attention.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/put_rows.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/embedding.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/normalization.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

using detail::expect;

constexpr double spread = 0.02;

std::string in_body(const DecoderOptions& options, std::string_view name) {
  return fmt::format("{}{}", options.family.names.body, name);
}

bool is_each(std::int64_t nth, std::int64_t layer) { return nth > 0 && (layer + 1) % nth == 0; }

DecoderOptions checked(const DecoderOptions& options) {
  const TransformerOptions& sizes = options.transformer;
  expect(sizes.layers >= 1 && options.kv_heads >= 1 && sizes.heads % options.kv_heads == 0 && options.head_width >= 1,
         "a transformer", "at least one layer, and kv_heads that divide its heads");
  for (const Rope& rope : {options.rope, options.window_rope.value_or(Rope())}) {
    expect(rope.width % 2 == 0 && rope.width <= options.head_width &&
               (rope.factors.empty() || 2 * std::ssize(rope.factors) == rope.width),
           "a transformer", "rotary positions of an even width within its heads, and any factors for each pair");
  }
  return options;
}

}  // namespace

// The parameters

Decoder::Decoder(const DecoderOptions& options)
    : options_(checked(options)),
      tokens_(*this, in_body(options, options.family.names.tokens), options.transformer.vocabulary,
              options.transformer.width, nn::Init::normal(spread)),
      final_norm_(make_norm(*this, in_body(options, options.family.names.final_norm), options.transformer.width)),
      head_(tokens_.weight),
      residual_dropout_(*this, options.family.like_gpt2 ? options.transformer.dropout : 0) {
  const DecoderNames& names = options.family.names;
  const TransformerOptions& sizes = options.transformer;
  // A head is a table of the tokens too, and is quantized as one.
  const auto table = [&](const std::string& name, std::int64_t rows) {
    return nn::Embedding(*this, name, rows, sizes.width, nn::Init::normal(spread)).weight;
  };
  if (!options.tie_embeddings) head_ = table("lm_head", sizes.vocabulary);
  if (!names.positions.empty()) positions_ = table(in_body(options, names.positions), sizes.context);
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    blocks_.push_back(make_block({*this, fmt::format("{}.{}", in_body(options, names.blocks), layer)}));
  }
}

Decoder::Block Decoder::make_block(const Module& place) const {
  using Biases = DecoderFamily::Biases;
  const DecoderFamily& family = options_.family;
  const DecoderNames& names = family.names;
  const auto projection = [&](std::string_view name, std::int64_t in, std::int64_t out, bool has_bias,
                              double scale = 1) {
    const Module layer(place, std::string(name));
    const Projection made{
        {layer, "weight", family.like_gpt2 ? Shape{in, out} : Shape{out, in}, nn::Init::normal(spread / scale)},
        has_bias ? nn::Parameter(layer, "bias", {out}, nn::Init::constant(0)) : nn::Parameter()};
    made.weight.set_output_dim(family.like_gpt2 ? 1 : 0);
    return made;
  };
  const std::int64_t width = options_.transformer.width;
  const std::int64_t queries = options_.transformer.heads * options_.head_width;
  const std::int64_t keys = options_.kv_heads * options_.head_width;
  const std::int64_t hidden = options_.hidden;
  const std::int64_t gates = family.activation == DecoderFamily::Activation::gelu ? 0 : hidden;
  const bool biased = family.biases == Biases::all;
  const bool biased_inputs = family.biases != Biases::none;
  const double smaller = family.like_gpt2 ? std::sqrt(2 * options_.transformer.layers) : 1;
  return {.attention_norm = make_norm(place, names.attention_norm, width),
          .query_key_value =
              names.query_key_value.empty()
                  ? std::vector{projection("self_attn.q_proj", width, queries, biased_inputs),
                                projection("self_attn.k_proj", width, keys, biased_inputs),
                                projection("self_attn.v_proj", width, keys, biased_inputs)}
                  : std::vector{projection(names.query_key_value, width, queries + (2 * keys), biased_inputs)},
          .query_norm = make_norm(place, names.query_norm, options_.head_width),
          .key_norm = make_norm(place, names.key_norm, options_.head_width),
          .attention_out = projection(names.attention_out, queries, width, biased, smaller),
          .attention_out_norm = make_norm(place, names.attention_out_norm, width),
          .mlp_norm = make_norm(place, names.mlp_norm, width),
          .mlp_in = names.mlp_in.empty() ? std::vector{projection("mlp.gate_proj", width, gates, biased),
                                                       projection("mlp.up_proj", width, hidden, biased)}
                                         : std::vector{projection(names.mlp_in, width, gates + hidden, biased)},
          .mlp_out = projection(names.mlp_out, hidden, width, biased, smaller),
          .mlp_out_norm = make_norm(place, names.mlp_out_norm, width)};
}

Decoder::Norm Decoder::make_norm(const Module& place, std::string_view name, std::int64_t width) const {
  using enum DecoderFamily::Norm;
  if (name.empty()) return {};
  const Module owner(place, std::string(name));
  const DecoderFamily::Norm kind = options_.family.norm;
  return {{owner, "weight", {width}, nn::Init::constant(kind == rms_from_zero ? 0 : 1)},
          kind == layer ? nn::Parameter(owner, "bias", {width}, nn::Init::constant(0)) : nn::Parameter()};
}

// The forward pass

Tensor Decoder::states(const Tensor& tokens, const PassOptions& options) const {
  const TransformerOptions& sizes = options_.transformer;
  const Tensor& positions = options.positions;
  const KeyValueCache* const cache = options.cache;
  expect(tokens.rank() == 2 &&
             (positions.defined() ? positions.shape() == tokens.shape() : tokens.size(1) <= sizes.context),
         "a transformer",
         fmt::format("tokens[batch, at most {} positions], and a position for each or none", sizes.context),
         {tokens, positions});
  expect(cache == nullptr || (positions.defined() && std::ssize(cache->keys) == sizes.layers &&
                              std::ssize(cache->values) == sizes.layers),
         "a transformer", fmt::format("positions, and a cache for its {} layers", sizes.layers));
  Pass pass{options};
  pass.full = geometry(tokens, pass, options_.rope, 0);
  if (options_.window > 0)
    pass.windowed = geometry(tokens, pass, options_.window_rope.value_or(options_.rope), options_.window);

  Tensor x = embed(tokens, positions);
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
    const auto next = [&] { return block(x, layer, pass); };
    x = sizes.checkpoint_blocks ? checkpoint(next) : next();
  }
  return normalize(x, final_norm_);
}

Tensor Decoder::logits(const Tensor& states) const {
  const Tensor raw = linear(states, head_);
  return options_.logit_cap > 0 ? options_.logit_cap * tanh(raw / options_.logit_cap) : raw;
}

Tensor Decoder::embed(const Tensor& tokens, const Tensor& positions) const {
  Tensor x = tokens_(tokens);
  if (options_.family.scales_embedding) x = x * std::sqrt(options_.transformer.width);
  if (positions_.defined()) {
    x = x + (positions.defined() ? embedding(clamp_max(positions, options_.transformer.context - 1), positions_)
                                 : cast(slice(positions_, 0, 0, tokens.size(1)), x.dtype()));
  }
  return residual_dropout_(x);
}

Decoder::Geometry Decoder::geometry(const Tensor& tokens, const Pass& pass, const Rope& rope,
                                    std::int64_t window) const {
  const std::int64_t keys = pass.cache != nullptr ? pass.cache->keys.front().size(1) : tokens.size(1);
  const Tensor in_row = expand(arange(tokens.size(1), {tokens.device(), DType::i32}), tokens.shape());
  const Tensor positions = pass.positions.defined() ? clamp_max(pass.positions, keys - 1) : in_row;
  Geometry made;
  if (rope.width > 0) {
    const Tensor table = rope.table(keys, tokens.device());
    const Tensor rows = pass.positions.defined() ? index_select(table, 0, flatten(positions)) : table;
    const auto halves = split(reshape(rows, {-1, tokens.size(1), rope.width}), Shape(2, rope.width / 2), -1);
    made.cos = halves[0];
    made.sin = halves[1];
  }
  const bool window_matters = window > 0 && window < keys;
  if (pass.positions.defined() || window_matters) {
    const Tensor place = pass.cache != nullptr ? positions : in_row;
    made.spans = stack({place - (window_matters ? clamp_max(positions, window - 1) : positions), place + 1}, -1);
  }
  return made;
}

Tensor Decoder::block(const Tensor& x, std::int64_t layer, const Pass& pass) const {
  const Block& block = blocks_[layer];
  // After the last attention, no place needs another.
  const bool narrows = pass.places.defined() && layer + 1 == options_.transformer.layers;
  const auto wanted = [&](const Tensor& all) {
    return narrows ? gather(all, 1, expand(unsqueeze(pass.places, 2), {-1, -1, all.size(2)})) : all;
  };
  const Tensor attended =
      project(wanted(attend(normalize(x, block.attention_norm), layer, pass)), {&block.attention_out, 1});
  const Tensor y = wanted(x) + residual_dropout_(normalize(attended, block.attention_out_norm));
  return y + residual_dropout_(normalize(feed_forward(normalize(y, block.mlp_norm), block), block.mlp_out_norm));
}

Tensor Decoder::attend(const Tensor& x, std::int64_t layer, const Pass& pass) const {
  const Block& block = blocks_[layer];
  const Geometry& geometry = options_.window > 0 && !is_each(options_.full_every, layer) ? pass.windowed : pass.full;
  const auto to_heads = [&](const Tensor& joined, const Norm& norm = {}) {
    return transpose(normalize(reshape(joined, {joined.size(0), joined.size(1), -1, options_.head_width}), norm), 1, 2);
  };
  const auto join_heads = [](const Tensor& heads) { return flatten(transpose(heads, 1, 2), 2); };
  const bool rotates = geometry.cos.defined() && !is_each(options_.unrotated_every, layer);
  const auto rotated = [&](const Tensor& heads) { return rotates ? rotary(heads, geometry.cos, geometry.sin) : heads; };

  const std::int64_t kv_width = options_.kv_heads * options_.head_width;
  const auto qkv = split(project(x, block.query_key_value),
                         {options_.transformer.heads * options_.head_width, kv_width, kv_width}, -1);
  const Tensor q = rotated(to_heads(qkv[0], block.query_norm));
  Tensor k = rotated(to_heads(qkv[1], block.key_norm));
  Tensor v = to_heads(qkv[2]);
  if (KeyValueCache* const cache = pass.cache) {
    k = to_heads(cache->keys[layer] = detail::put_rows(cache->keys[layer], pass.positions, join_heads(k)));
    v = to_heads(cache->values[layer] = detail::put_rows(cache->values[layer], pass.positions, qkv[2]));
  }
  const Tensor mixed = attention(q, k, v,
                                 {.causal = pass.cache == nullptr,
                                  .dropout = training() ? options_.transformer.dropout : 0,
                                  .scale = options_.attention_scale,
                                  .cap = options_.attention_cap,
                                  .spans = geometry.spans});
  return join_heads(mixed);
}

Tensor Decoder::feed_forward(const Tensor& x, const Block& block) const {
  using Activation = DecoderFamily::Activation;
  const Activation activation = options_.family.activation;
  const Tensor inner = project(x, block.mlp_in);
  if (activation == Activation::gelu) return project(gelu_tanh(inner), {&block.mlp_out, 1});
  const auto halves = split(inner, Shape(2, options_.hidden), -1);
  return project(activation == Activation::swiglu ? swiglu(halves[0], halves[1]) : gelu_tanh(halves[0]) * halves[1],
                 {&block.mlp_out, 1});
}

/// Several layers on one input are one matrix product.
Tensor Decoder::project(const Tensor& x, std::span<const Projection> side_by_side) const {
  const auto joined = [&](nn::Parameter Projection::* member) {
    std::vector<Tensor> parts;
    for (const Projection& layer : side_by_side) {
      if ((layer.*member).defined()) parts.push_back(cast(layer.*member, x.dtype()));
    }
    return parts.empty() ? Tensor() : parts.size() == 1 ? parts.front() : concat(parts, 0);
  };
  const Tensor weight = joined(&Projection::weight);
  const Tensor bias = joined(&Projection::bias);
  return options_.family.like_gpt2 ? matmul(x, weight, bias) : linear(x, weight, bias);
}

Tensor Decoder::normalize(const Tensor& x, const Norm& norm) const {
  using enum DecoderFamily::Norm;
  if (!norm.weight.defined()) return x;
  if (options_.family.norm == layer) return layer_norm(x, norm.weight, norm.bias, options_.eps);
  return rms_norm(x, options_.family.norm == rms_from_zero ? 1 + norm.weight.value() : norm.weight.value(),
                  options_.eps);
}

}  // namespace troupe::models
