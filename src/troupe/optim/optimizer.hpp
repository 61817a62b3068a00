#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

  /// Whether it needs one whole matrix at a time instead. A job then leaves all other parameters to AdamW.
  virtual bool by_matrix() const { return false; }

  /// Returns the new parameter, and replaces each tensor of `state`, which holds one of the parameter's shape for each
  /// of `state_names`.
  Tensor update(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                const Progress& progress) const;

 private:
  /// `update`, with its arguments checked.
  virtual Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                         const Progress& progress) const = 0;
};

// Options are PyTorch's, and one that is out of its range is an InputError.

struct SgdOptions {
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

std::unique_ptr<Optimizer> sgd(const SgdOptions& options = {});

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  std::optional<double> weight_decay;  ///< Unless given, 0 for Adam and 0.01 for AdamW.
  bool amsgrad = false;
};

std::unique_ptr<Optimizer> adam(const AdamOptions& options = {});
std::unique_ptr<Optimizer> adamw(const AdamOptions& options = {});

struct RmsPropOptions {
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

std::unique_ptr<Optimizer> rmsprop(const RmsPropOptions& options = {});

struct AdagradOptions {
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

std::unique_ptr<Optimizer> adagrad(const AdagradOptions& options = {});

struct MuonOptions {
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  int ns_steps = 5;
  bool match_rms_adamw = false;  ///< Scale each update to AdamW's size, so that AdamW's rates serve.
};

/// It orthogonalises in the `default_float` of the parameter's device.
std::unique_ptr<Optimizer> muon(const MuonOptions& options = {});

}  // namespace troupe::optim
