#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/config.hpp"
#include "troupe/graph/tensor.hpp"

namespace troupe::optim {

/// What an optimizer knows of the step that it takes. Both are f32 scalars on the device.
struct Progress {
  Tensor learning_rate;
  Tensor step;  ///< 1 for the first update; skipped steps do not count.
};

/// A rule that updates each element of a parameter from its gradient and its own state. It is written with ops, which a
/// job fuses into one kernel over all parameters.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// PyTorch's names for the tensors that it keeps beside each parameter. They start at zero.
  virtual std::vector<std::string> state_names() const = 0;

  /// Returns the new parameter, and replaces each tensor of `state`.
  virtual Tensor update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                        const Progress& progress) const = 0;
};

struct SgdOptions {
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

std::unique_ptr<Optimizer> sgd(const SgdOptions& options = {});

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
};

std::unique_ptr<Optimizer> adamw(const AdamWOptions& options = {});

}  // namespace troupe::optim
