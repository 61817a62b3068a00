#pragma once

#include "tests/library/fixtures.hpp"

namespace troupe::testing {

/// A step of SGD with momentum leaves the gradient in the optimizer's state.
inline std::pair<double, NamedTensors> loss_and_gradients(const Task& task, std::int64_t batch,
                                                          const std::string& precision, Device device) {
  Trainer trainer([&](const Config&) { return task; },
                  "optimizer = {kind = 'sgd', momentum = 0.9}\ntrain = {precision = '" + precision +
                      "', batch = " + std::to_string(batch) + "}",
                  device);
  const double loss = trainer.train(Step{1}).loss;
  NamedTensors gradients;
  for (const auto& [name, values] : trainer.replica().snapshot().optimizer) {
    if (name != "step") gradients[name.substr(0, name.rfind('.'))] = values;
  }
  return {loss, gradients};
}

}  // namespace troupe::testing
