#include "troupe/nn/transformer.hpp"

#include <cmath>

#include "troupe/ops/attention.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::nn {
namespace {

using detail::expect;

/// Turns a sequence to the samples first, as attention and random numbers need them; or back.
Tensor samples_first(const Tensor& x, bool already) {
  expect(x.rank() == 3, "attention", already ? "x[batch, positions, width]" : "x[positions, batch, width]", {x});
  return already ? x : transpose(x, 0, 1);
}

/// Cuts packed[batch, positions, count * width] into `count` tensors [batch, heads, positions, width / heads].
std::vector<Tensor> into_heads(const Tensor& packed, std::int64_t count, std::int64_t heads) {
  const Shape shape{packed.size(0), packed.size(1), count * heads, packed.size(2) / count / heads};
  std::vector<Tensor> parts = split(reshape(packed, shape), Shape(count, heads), 2);
  for (Tensor& part : parts) part = transpose(part, 1, 2);
  return parts;
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Module& parent, const std::string& name, std::int64_t width,
                                       std::int64_t heads, const MultiheadAttentionOptions& options)
    : Module(parent, name),
      in_proj_weight(*this, "in_proj_weight", {3 * width, width}, Init::uniform(std::sqrt(1.5 / width))),
      in_proj_bias(*this, "in_proj_bias", {3 * width}, Init::constant(0)),
      out_proj(*this, "out_proj", width, width, {.init = Init::uniform(1 / std::sqrt(width))}),
      heads(heads),
      options(options) {
  expect(width >= 1 && heads >= 1 && width % heads == 0, name, "heads that divide the width evenly");
}

Tensor MultiheadAttention::operator()(const Tensor& x, const Tensor& memory, const AttentionMask& mask) const {
  const Tensor queries = samples_first(x, options.batch_first);
  std::vector<Tensor> parts;
  if (memory.defined()) {
    const std::int64_t width = in_proj_weight.shape()[1];
    const auto weights = split(in_proj_weight, {width, 2 * width}, 0);
    const auto biases = split(in_proj_bias, {width, 2 * width}, 0);
    parts = into_heads(linear(samples_first(memory, options.batch_first), weights[1], biases[1]), 2, heads);
    parts.insert(parts.begin(), into_heads(linear(queries, weights[0], biases[0]), 1, heads).front());
  } else {
    parts = into_heads(linear(queries, in_proj_weight, in_proj_bias), 3, heads);
  }
  const Tensor mixed =
      attention(parts[0], parts[1], parts[2],
                {.causal = mask.causal, .lengths = mask.lengths, .dropout = training() ? options.dropout : 0});
  return samples_first(out_proj(flatten(transpose(mixed, 1, 2), 2)), options.batch_first);
}

TransformerStack::TransformerStack(bool decoder, const Module& parent, const std::string& name, std::int64_t width,
                                   std::int64_t heads, TransformerOptions options)
    : Module(parent, name), options_(std::move(options)) {
  if (!options_.activation) options_.activation = relu;
  const MultiheadAttentionOptions attending{.dropout = options_.dropout, .batch_first = true};
  for (std::int64_t i = 0; i < options_.layers; ++i) {
    const Module place(*this, "layers." + std::to_string(i));
    Layer layer{.self_attention = {place, "self_attn", width, heads, attending},
                .up = {place, "linear1", width, options_.feed_forward},
                .down = {place, "linear2", options_.feed_forward, width}};
    if (decoder) layer.cross_attention.emplace(place, "multihead_attn", width, heads, attending);
    for (int block = 1; block <= (decoder ? 3 : 2); ++block) {
      layer.norms.emplace_back(place, "norm" + std::to_string(block), width, options_.eps);
    }
    layers_.push_back(std::move(layer));
  }
  if (options_.final_norm) norm_.emplace(*this, "norm", width, options_.eps);
}

Tensor TransformerStack::run(const Tensor& x, const AttentionMask& mask, const Tensor& memory,
                             const Tensor& memory_lengths) const {
  const auto drop = [&](const Tensor& values) { return training() ? dropout(values, options_.dropout) : values; };
  Tensor y = samples_first(x, options_.batch_first);
  const auto add_block = [&](const LayerNorm& norm, const auto& block) {
    y = options_.norm_first ? y + drop(block(norm(y))) : norm(y + drop(block(y)));
  };
  for (const Layer& layer : layers_) {
    add_block(layer.norms[0], [&](const Tensor& in) { return layer.self_attention(in, {}, mask); });
    if (layer.cross_attention) {
      add_block(layer.norms[1], [&](const Tensor& in) {
        return (*layer.cross_attention)(in, samples_first(memory, options_.batch_first), {.lengths = memory_lengths});
      });
    }
    add_block(layer.norms.back(),
              [&](const Tensor& in) { return layer.down(drop(options_.activation(layer.up(in)))); });
  }
  return samples_first(norm_ ? (*norm_)(y) : y, options_.batch_first);
}

}  // namespace troupe::nn
