#include "troupe/models/mlp.hpp"

#include "troupe/data/preparation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

constexpr std::int64_t category_digits = data::Signature::embedded_digits;

std::int64_t features_of(const MlpOptions& options) {
  return options.inputs + (std::ssize(options.embedded) * (options.embedding_width - category_digits)) +
         (options.bins > 0 ? std::ssize(options.numbers) * (options.number_width - 1) : 0);
}

}  // namespace

Mlp::Mlp(const Module& parent, const std::string& name, const MlpOptions& options)
    : Module(parent, name),
      members_(options.members),
      dropout_(*this, options.dropout),
      head_(*this, "head", options.hidden.empty() ? features_of(options) : options.hidden.back(),
            members_ * options.outputs) {
  for (const std::int64_t count : options.embedded) {
    // Small, so that what a rare category learns in a few steps outweighs what it starts with.
    embeddings_.emplace_back(*this, "embeddings." + std::to_string(embeddings_.size()), count, options.embedding_width,
                             nn::Init::normal(0.02));
  }
  if (options.bins > 0 && !options.numbers.empty())
    numbers_.emplace(*this, "numbers", options.numbers, options.bins, options.number_width);
  if (members_ > 1) scales_ = {*this, "scales", {members_, features_of(options)}, nn::Init::normal(1)};
  for (std::int64_t width = features_of(options); const std::int64_t next : options.hidden) {
    hidden_.emplace_back(*this, "hidden." + std::to_string(hidden_.size()), width, next);
    width = next;
  }
}

void Mlp::fit_bins(const data::Dataset& samples) const {
  if (numbers_) numbers_->fit(samples);
}

Tensor Mlp::features(const Tensor& x) const {
  Tensor values = embed(reshape(x, {x.size(0), -1}));
  if (members_ > 1) values = unsqueeze(values, 1) * cast(scales_, values.dtype());
  for (const nn::Linear& layer : hidden_) values = dropout_(relu(layer(values)));
  return flatten(values, 1);
}

Tensor Mlp::classify(const Tensor& features) const {
  if (members_ == 1) return head_(features);
  const Tensor by_member = transpose(reshape(features, {features.size(0), members_, -1}), 0, 1);
  const Tensor weights = reshape(cast(head_.weight, features.dtype()), {members_, -1, by_member.size(2)});
  const Tensor products = transpose(matmul(by_member, transpose(weights, 1, 2)), 0, 1);
  const Tensor outputs = cast(products, DType::f32) + reshape(head_.bias, {members_, -1});
  return training() ? outputs : mean(outputs, {1});
}

Tensor Mlp::embed(const Tensor& inputs) const {
  if (embeddings_.empty()) return numbers_ ? (*numbers_)(inputs) : inputs;
  std::int64_t at = inputs.size(1) - (std::ssize(embeddings_) * category_digits);
  std::vector<Tensor> parts;
  if (at > 0) parts.push_back(slice(inputs, 1, 0, at));
  if (numbers_) parts[0] = (*numbers_)(parts[0]);
  for (const nn::Embedding& embedding : embeddings_) {
    const auto digit = [&](std::int64_t place) {
      return cast(slice(inputs, 1, at + place, at + place + 1), DType::i32);
    };
    const Tensor numbers = digit(0) + (256 * (digit(1) + (256 * digit(2))));
    parts.push_back(cast(embedding(reshape(numbers, {-1})), inputs.dtype()));
    at += category_digits;
  }
  return concat(parts, 1);
}

}  // namespace troupe::models
