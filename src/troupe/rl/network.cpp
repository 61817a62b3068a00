#include "troupe/rl/network.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/train/detail/forward_pass.hpp"

namespace troupe::rl {
namespace {

/// Those of Mnih et al. (2015), or 3 by 3 for an image that is too small for them. Each has just enough padding to see
/// the last row and column.
Encoder convolutions(const nn::Module& place, Shape shape) {
  struct Layer {
    std::int64_t channels, kernel, stride;
  };
  constexpr std::array<Layer, 3> usual{{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}}};
  constexpr std::array<Layer, 3> small{{{32, 3, 2}, {64, 3, 2}, {64, 3, 1}}};
  std::vector<nn::Conv2d> layers;
  for (const auto [channels, kernel, stride] : std::min(shape[1], shape[2]) < 36 ? small : usual) {
    std::vector<std::int64_t> padding;
    for (std::int64_t& side : std::span(shape).last(2)) {
      std::int64_t& pad = padding.emplace_back(0);
      while (side + (2 * pad) < kernel || (side + (2 * pad) - kernel) % stride > pad) ++pad;
      side = ((side + (2 * pad) - kernel) / stride) + 1;
    }
    const nn::Init init = nn::Init::normal(std::sqrt(2.0 / static_cast<double>(shape[0] * kernel * kernel)));
    layers.emplace_back(place, std::to_string(layers.size()), std::exchange(shape[0], channels), channels, kernel,
                        nn::ConvOptions{.stride = stride, .padding = {padding[0], padding[1]}, .init = init});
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
  return layers_.back()(cast(x, DType::f32));  // In bf16, values near 100 would be half a unit apart.
}

}  // namespace troupe::rl
