// Muon (Jordan et al., 2024): momentum, replaced by about the nearest orthogonal matrix.

#include <algorithm>
#include <cmath>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

/// A Newton-Schulz iteration, whose quintic drives all singular values to near 1 in a few steps.
Tensor orthogonalized(const Tensor& matrix, int steps) {
  if (matrix.size(0) > matrix.size(1)) return transpose(orthogonalized(transpose(matrix, 0, 1), steps), 0, 1);
  constexpr double a = 3.4445;
  constexpr double b = -4.7750;
  constexpr double c = 2.0315;
  Tensor x = cast(matrix / maximum(sqrt(sum(square(matrix))), 1e-7), matrix.device().default_float);
  for (int i = 0; i < steps; ++i) {
    const Tensor gram = matmul(x, transpose(x, 0, 1));
    x = (a * x) + matmul((b * gram) + (c * matmul(gram, gram)), x);
  }
  return cast(x, DType::f32);
}

class Muon final : public optim::Optimizer {
 public:
  explicit Muon(const optim::MuonOptions& options) : options_(options) {
    const auto [weight_decay, momentum, nesterov, ns_steps, match_rms_adamw] = options;
    detail::expect(weight_decay >= 0 && momentum >= 0 && momentum < 1 && ns_steps >= 1 && ns_steps < 100, "muon",
                   "a momentum below 1, ns_steps from 1 to 99, and no negative option");
  }

  std::vector<std::string> state_names() const override { return {"momentum_buffer"}; }
  bool by_matrix() const override { return true; }

  Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                 const optim::Progress& progress) const override {
    detail::expect(parameter.rank() == 2, "muon", "a matrix", {parameter});
    const auto [weight_decay, momentum, nesterov, ns_steps, match_rms_adamw] = options_;
    const auto rows = static_cast<double>(parameter.size(0));
    const auto columns = static_cast<double>(parameter.size(1));
    const double scale =
        match_rms_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));

    state[0] = (momentum * state[0]) + ((1 - momentum) * gradient);
    const Tensor direction = nesterov ? (momentum * state[0]) + ((1 - momentum) * gradient) : state[0];
    return ((1 - (progress.learning_rate * weight_decay)) * parameter) -
           ((progress.learning_rate * scale) * orthogonalized(direction, ns_steps));
  }

 private:
  optim::MuonOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::muon(const MuonOptions& options) { return std::make_unique<Muon>(options); }

std::unique_ptr<optim::Optimizer> detail::read_muon(const OptimizerKeys& keys) {
  const optim::MuonOptions defaults;
  const int ns_steps = keys.config.get(keys.key("ns_steps"), defaults.ns_steps);
  keys.config.require(ns_steps >= 1 && ns_steps < 100, keys.key("ns_steps"), "a number from 1 to 99");
  const std::string adjustment =
      keys.config.choice(keys.key("adjust_lr_fn"), {"original", "match_rms_adamw"}, "original");
  return optim::muon({.weight_decay = keys.non_negative("weight_decay", defaults.weight_decay),
                      .momentum = keys.fraction("momentum", defaults.momentum),
                      .nesterov = keys.flag("nesterov", defaults.nesterov),
                      .ns_steps = ns_steps,
                      .match_rms_adamw = adjustment == "match_rms_adamw"});
}

}  // namespace troupe
