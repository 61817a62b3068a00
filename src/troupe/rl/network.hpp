#pragma once

#include <functional>

#include "troupe/nn/layers.hpp"

namespace troupe::rl {

/// Turns observations[batch, ...] into features[batch, width]. Images come as floats from 0 to 1.
using Encoder = std::function<Tensor(const Tensor& observations)>;

/// Makes an encoder whose parameters lie under `parent` and `name`.
using EncoderFactory = std::function<Encoder(const nn::Module& parent, const std::string& name)>;

/// What all networks of a job have in common.
struct Architecture {
  Shape observation;
  EncoderFactory encoder;  ///< By default three convolutions for an image, and nothing for values.
  std::vector<std::int64_t> hidden;
  Tensor (*activation)(const Tensor&) = nullptr;
};

struct NetworkOptions {
  std::int64_t outputs = 0;
  std::int64_t actions = 0;  ///< How many values of an action join the features, as in a critic.

  /// If given, weights are drawn to keep the size of their input, and the head's at this many times that. Otherwise
  /// they are drawn as in PyTorch.
  std::optional<double> head_gain;
};

/// An encoder ("encoder"), hidden layers ("hidden.N") and a last layer ("head").
class Network : public nn::Module {
 public:
  Network(const Module& parent, const std::string& name, const Architecture& architecture,
          const NetworkOptions& options);

  /// f32[batch, outputs]
  Tensor operator()(const Tensor& observations, const Tensor& actions = {}) const;

 private:
  Encoder encoder_;
  std::vector<nn::Linear> layers_;
  Tensor (*activation_)(const Tensor&);
};

}  // namespace troupe::rl
