#pragma once

#include "tests/library/fixtures.hpp"

namespace troupe::testing {

/// A step of SGD with momentum leaves the gradient in the optimizer's state.
inline std::pair<double, NamedTensors> loss_and_gradients(const Task& task, std::int64_t batch,
                                                          const std::string& precision, Device device,
                                                          const std::string& keys = "") {
  Trainer trainer([&](const Config&) { return task; },
                  "optimizer = {kind = 'sgd', momentum = 0.9}\ntrain = {precision = '" + precision +
                      "', batch = " + std::to_string(batch) + "}\n" + keys,
                  device);
  const double loss = trainer.train(Step{1}).loss;
  NamedTensors gradients;
  for (const auto& [name, values] : trainer.replica().snapshot().optimizer) {
    if (name != "step") gradients[name.substr(0, name.rfind('.'))] = values;
  }
  return {loss, gradients};
}

/// The length of the difference over that of what is expected; 0 if they are equal.
inline double relative_error(const HostTensor& actual, const HostTensor& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; const double wanted : expected.values<float>()) {
    error += std::pow(actual.values<float>()[i++] - wanted, 2);
    size += wanted * wanted;
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace troupe::testing
