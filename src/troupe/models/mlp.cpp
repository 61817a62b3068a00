#include "troupe/models/mlp.hpp"

#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {

Mlp::Mlp(const Module& parent, const std::string& name, const MlpOptions& options)
    : Module(parent, name),
      dropout_(*this, options.dropout),
      head_(*this, "head", options.hidden.empty() ? options.inputs : options.hidden.back(), options.outputs) {
  for (std::int64_t width = options.inputs; const std::int64_t next : options.hidden) {
    hidden_.emplace_back(*this, "hidden." + std::to_string(hidden_.size()), width, next);
    width = next;
  }
}

Tensor Mlp::operator()(const Tensor& x) const {
  Tensor features = reshape(x, {x.size(0), -1});
  for (const nn::Linear& layer : hidden_) features = dropout_(relu(layer(features)));
  return head_(features);
}

}  // namespace troupe::models
