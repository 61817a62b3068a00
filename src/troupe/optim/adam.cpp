#include <algorithm>
#include <cmath>

#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe {
namespace {

/// Adam adds its weight decay to the gradient, and AdamW takes it from the parameter.
enum class Decay : std::uint8_t { coupled, decoupled };

constexpr double usual_weight_decay(Decay decay) { return decay == Decay::decoupled ? 0.01 : 0; }

class Adam final : public optim::Optimizer {
 public:
  Adam(const optim::AdamOptions& options, Decay decay) : options_(options), decay_(decay) {
    const auto [beta1, beta2, eps, given_decay, amsgrad] = options;
    detail::expect(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && eps >= 0 && given_decay.value_or(0) >= 0,
                   decay == Decay::coupled ? "adam" : "adamw", "betas below 1, and no negative option");
  }

  std::vector<std::string> state_names() const override {
    std::vector<std::string> names{"exp_avg", "exp_avg_sq"};
    if (options_.amsgrad) names.emplace_back("max_exp_avg_sq");
    return names;
  }

  Tensor updated(const Tensor& parameter, const Tensor& gradient, std::span<Tensor> state,
                 const optim::Progress& progress) const override {
    const auto [beta1, beta2, eps, given_decay, amsgrad] = options_;
    const double weight_decay = given_decay.value_or(usual_weight_decay(decay_));
    // 1 - beta^step, without the cancellation that f32 would suffer in the first steps.
    const auto correction = [&](double beta) { return -expm1(progress.step * std::log(beta)); };
    const Tensor step_size = progress.learning_rate / correction(beta1);
    const Tensor deviation_scale = rsqrt(correction(beta2));
    const bool coupled = decay_ == Decay::coupled;
    const Tensor kept =
        coupled || weight_decay == 0 ? parameter : (1 - (progress.learning_rate * weight_decay)) * parameter;
    const Tensor slope = coupled && weight_decay != 0 ? gradient + (weight_decay * parameter) : gradient;

    state[0] = (beta1 * state[0]) + ((1 - beta1) * slope);
    state[1] = (beta2 * state[1]) + ((1 - beta2) * square(slope));
    if (amsgrad) state[2] = maximum(state[2], state[1]);
    return kept - (step_size * state[0] / ((sqrt(state.back()) * deviation_scale) + eps));
  }

 private:
  optim::AdamOptions options_;
  Decay decay_;
};

std::unique_ptr<optim::Optimizer> read(const detail::OptimizerKeys& keys, Decay decay) {
  const optim::AdamOptions defaults;
  const auto betas = keys.config.get(keys.key("betas"), std::vector{defaults.beta1, defaults.beta2});
  keys.config.require(
      betas.size() == 2 && std::ranges::all_of(betas, [](double beta) { return beta >= 0 && beta < 1; }),
      keys.key("betas"), "two numbers from 0 up to, not including, 1");
  const optim::AdamOptions options{.beta1 = betas[0],
                                   .beta2 = betas[1],
                                   .eps = keys.eps(defaults.eps),
                                   .weight_decay = keys.non_negative("weight_decay", usual_weight_decay(decay)),
                                   .amsgrad = keys.flag("amsgrad", defaults.amsgrad)};
  return std::make_unique<Adam>(options, decay);
}

}  // namespace

std::unique_ptr<optim::Optimizer> optim::adam(const AdamOptions& options) {
  return std::make_unique<Adam>(options, Decay::coupled);
}

std::unique_ptr<optim::Optimizer> optim::adamw(const AdamOptions& options) {
  return std::make_unique<Adam>(options, Decay::decoupled);
}

std::unique_ptr<optim::Optimizer> detail::read_adam(const OptimizerKeys& keys) { return read(keys, Decay::coupled); }

std::unique_ptr<optim::Optimizer> detail::read_adamw(const OptimizerKeys& keys) { return read(keys, Decay::decoupled); }

}  // namespace troupe
