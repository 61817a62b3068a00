#include "troupe/rl/network.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::rl {
namespace {

/// Those of Mnih et al. (2015). For a small image, kernels shrink to fit and strides to 1.
Encoder convolutions(const nn::Module& place, const Shape& image) {
  struct Layer {
    std::int64_t channels, kernel, stride;
  };
  std::vector<nn::Conv2d> layers;
  std::int64_t channels = image[0];
  std::int64_t side = std::min(image[1], image[2]);
  const bool is_small = side < 36;
  for (const Layer layer : {Layer{32, 8, 4}, Layer{64, 4, 2}, Layer{64, 3, 1}}) {
    const std::int64_t kernel = std::min(side, is_small ? 3 : layer.kernel);
    const std::int64_t stride = is_small ? 1 : layer.stride;
    const nn::Init init = nn::Init::normal(std::sqrt(2.0 / static_cast<double>(channels * kernel * kernel)));
    layers.emplace_back(place, std::to_string(layers.size()), channels, layer.channels, kernel,
                        nn::ConvOptions{.stride = stride, .init = init});
    channels = layer.channels;
    side = ((side - kernel) / stride) + 1;
  }
  return [layers](Tensor x) {
    for (const nn::Conv2d& layer : layers) x = relu(layer(x));
    return flatten(x, 1);
  };
}

Encoder encoder_of(const nn::Module& network, const Architecture& architecture) {
  if (architecture.encoder) return architecture.encoder(network, "encoder");
  if (architecture.observation.size() == 3) return convolutions({network, "encoder"}, architecture.observation);
  return std::identity();
}

/// It traces the encoder, and computes nothing.
std::int64_t width_of(const Encoder& encoder, const nn::Module& network, Shape observation) {
  const auto stand_in = [](const TensorType& type) { return detail::placeholder(detail::slot::batch, 0, type, {}); };
  detail::Trace trace;
  trace.samples = 2;
  trace.counters = stand_in(detail::RandomCounters::type());
  for (const auto& variable : detail::ModuleAccess::tree(network).variables)
    trace.bound[variable.get()] = stand_in({DType::f32, variable->shape});
  observation.insert(observation.begin(), trace.samples);
  const Tensor features = encoder(stand_in({DType::f32, observation}));
  detail::expect(features.defined() && features.rank() == 2 && features.size(0) == trace.samples, "an encoder",
                 "features [batch, width] as its result", {features});
  return features.size(1);
}

}  // namespace

Network::Network(const Module& parent, const std::string& name, const Architecture& architecture,
                 const NetworkOptions& options)
    : Module(parent, name), encoder_(encoder_of(*this, architecture)), activation_(architecture.activation) {
  std::int64_t width = width_of(encoder_, *this, architecture.observation) + options.actions;
  const auto add = [&](const std::string& layer, std::int64_t outputs, double gain) {
    const nn::Init init = nn::Init::normal(gain / std::sqrt(width));
    layers_.emplace_back(*this, layer, std::exchange(width, outputs), outputs,
                         options.head_gain ? nn::LinearOptions{.init = init} : nn::LinearOptions());
  };
  for (const std::int64_t size : architecture.hidden)
    add("hidden." + std::to_string(layers_.size()), size, std::numbers::sqrt2);
  add("head", options.outputs, options.head_gain.value_or(1));
}

Tensor Network::operator()(const Tensor& observations, const Tensor& actions) const {
  Tensor x = encoder_(observations);
  if (actions.defined()) x = concat({x, cast(actions, x.dtype())}, 1);
  for (const nn::Linear& layer : std::span(layers_).first(layers_.size() - 1)) x = activation_(layer(x));
  return cast(layers_.back()(x), DType::f32);
}

}  // namespace troupe::rl
