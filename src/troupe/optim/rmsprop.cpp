#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

class RmsProp final : public optim::Optimizer {
 public:
  explicit RmsProp(const optim::RmsPropOptions& options) : options_(options) {
    const auto [alpha, eps, weight_decay, momentum, centered] = options;
    detail::expect(alpha >= 0 && alpha < 1 && eps >= 0 && weight_decay >= 0 && momentum >= 0, "rmsprop",
                   "an alpha below 1, and no negative option");
  }

  std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"square_avg"};
    if (options_.centered) names.emplace_back("grad_avg");
    if (options_.momentum != 0) names.emplace_back("momentum_buffer");
    return names;
  }

  Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                 const optim::Progress& progress) const override {
    const auto [alpha, eps, weight_decay, momentum, centered] = options_;
    const Tensor slope = weight_decay == 0 ? gradient : gradient + (weight_decay * parameter);
    state[0] = (alpha * state[0]) + ((1 - alpha) * square(slope));
    if (centered) state[1] = (alpha * state[1]) + ((1 - alpha) * slope);
    // Rounding can take the variance of a steady gradient below zero.
    const Tensor variance = centered ? maximum(state[0] - square(state[1]), 0) : state[0];
    Tensor direction = slope / (sqrt(variance) + eps);
    if (momentum != 0) direction = state.back() = (momentum * state.back()) + direction;
    return parameter - (progress.learning_rate * direction);
  }

 private:
  optim::RmsPropOptions options_;
};

}  // namespace

std::unique_ptr<optim::Optimizer> optim::rmsprop(const RmsPropOptions& options) {
  return std::make_unique<RmsProp>(options);
}

std::unique_ptr<optim::Optimizer> detail::read_rmsprop(const OptimizerKeys& keys) {
  const optim::RmsPropOptions defaults;
  return optim::rmsprop({.alpha = keys.fraction("alpha", defaults.alpha),
                         .eps = keys.eps(defaults.eps),
                         .weight_decay = keys.non_negative("weight_decay", defaults.weight_decay),
                         .momentum = keys.non_negative("momentum", defaults.momentum),
                         .centered = keys.flag("centered", defaults.centered)});
}

}  // namespace troupe
