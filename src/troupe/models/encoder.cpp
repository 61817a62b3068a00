#include "troupe/models/encoder.hpp"

#include "troupe/graph/autodiff.hpp"
#include "troupe/ops/attention.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {

Encoder::Encoder(const Module& parent, const std::string& name, const EncoderBlock& form, const EncoderOptions& options)
    : Module(parent, name), form_(form), options_(options), dropout_(*this, options.dropout) {
  const std::int64_t width = options.width;
  detail::expect(options.heads >= 1 && width % options.heads == 0, "an encoder",
                 "a width that is a multiple of its heads");
  for (std::int64_t layer = 0; layer < options.layers; ++layer) {
    const Module place(*this, std::to_string(layer));
    const auto inputs = [&](const std::vector<std::string_view>& names, std::int64_t all) {
      std::vector<nn::Linear> layers;
      layers.reserve(names.size());
      for (const std::string_view each : names)
        layers.emplace_back(place, std::string(each), width, all / std::ssize(names),
                            nn::LinearOptions{.init = form.first_in});
      return layers;
    };
    const auto output = [&](std::string_view own, std::int64_t inner) {
      return nn::Linear(place, std::string(own), inner, width, {.init = form.first_out});
    };
    const auto norm = [&](std::string_view own) { return nn::LayerNorm(place, std::string(own), width, options.eps); };
    const auto scale = [&](std::string_view own) {
      return own.empty() ? nn::Parameter() : nn::Parameter(place, std::string(own), {width}, nn::Init::constant(1));
    };
    blocks_.push_back({.attention = {inputs(form.query_key_value, 3 * width), output(form.attention_out, width),
                                     norm(form.attention_norm), scale(form.attention_scale)},
                       .mlp = {inputs({form.mlp_in}, options.hidden), output(form.mlp_out, options.hidden),
                               norm(form.mlp_norm), scale(form.mlp_scale)}});
  }
}

Tensor Encoder::operator()(const Tensor& x, const EncoderPass& pass) const {
  Tensor y = x;
  for (const Block& each : blocks_) {
    const auto next = [&] { return block(y, each, pass); };
    y = options_.checkpoint_blocks ? checkpoint(next) : next();
  }
  return y;
}

Tensor Encoder::block(const Tensor& x, const Block& block, const EncoderPass& pass) const {
  // After the last attention, no place needs another.
  const auto wanted = [&](const Tensor& all) {
    return pass.wanted && &block == &blocks_.back() ? pass.wanted(all) : all;
  };
  const Tensor attended = wanted(attend(enter(block.attention, x), pass));
  const Tensor y = leave(block.attention, wanted(x), attended);
  const Tensor inner = enter(block.mlp, y);
  return leave(block.mlp, y, form_.approximates_gelu ? gelu_tanh(inner) : gelu(inner));
}

Tensor Encoder::attend(const Tensor& qkv, const EncoderPass& pass) const {
  auto parts = split(qkv, Shape(3, options_.width), -1);
  for (Tensor& part : parts) part = transpose(reshape(part, {qkv.size(0), qkv.size(1), options_.heads, -1}), 1, 2);
  const Tensor mixed =
      attention(parts[0], parts[1], parts[2],
                {.lengths = pass.lengths, .dropout = training() ? options_.attention_dropout : 0, .spans = pass.spans});
  return flatten(transpose(mixed, 1, 2), 2);
}

/// Several layers on one input are one matrix product.
Tensor Encoder::enter(const Branch& branch, const Tensor& x) const {
  const Tensor input = form_.normalizes_first ? branch.norm(x) : x;
  if (branch.in.size() == 1) return branch.in.front()(input);
  std::vector<Tensor> weights, biases;
  for (const nn::Linear& layer : branch.in) {
    weights.push_back(cast(layer.weight, x.dtype()));
    biases.push_back(cast(layer.bias, x.dtype()));
  }
  return linear(input, concat(weights, 0), concat(biases, 0));
}

Tensor Encoder::leave(const Branch& branch, const Tensor& x, const Tensor& inner) const {
  Tensor added = dropout_(branch.out(inner));
  if (branch.scale.defined()) added = added * cast(branch.scale, added.dtype());
  return form_.normalizes_first ? x + added : branch.norm(x + added);
}

}  // namespace troupe::models
