// Soft actor-critic with two critics and a learnt temperature (Haarnoja et al., 2018). Each of its three losses reaches
// only its own parameters, so their sum trains all in one step.

#include <cmath>
#include <numbers>

#include "troupe/graph/autodiff.hpp"
#include "troupe/ops/activation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/rl/algorithm.hpp"

namespace troupe::rl {
namespace {

/// Two estimates of an action's value, of which the lower is trusted.
struct Critics : nn::Module {
  Network first;
  Network second;

  Critics(const Module& parent, const std::string& name, const Architecture& architecture, std::int64_t width)
      : Module(parent, name),
        first(*this, "0", architecture, {.outputs = 1, .actions = width}),
        second(*this, "1", architecture, {.outputs = 1, .actions = width}) {}

  Tensor lower(const Tensor& observations, const Tensor& actions) const {
    return squeeze(minimum(first(observations, actions), second(observations, actions)), 1);
  }
};

class Sac final : public Algorithm {
 public:
  Sac(const Setup& setup, const Architecture& architecture)
      : Algorithm({}),
        width_(setup.spaces.actions.width()),
        discount_(setup.number("discount", 0.99, 0, 1)),
        target_entropy_(setup.number("target_entropy", -static_cast<double>(width_), -1e6, 1e6)),
        policy_(*this, "policy", architecture, {2 * width_}),
        critics_(*this, "q", architecture, width_),
        targets_(*this, "target", architecture, width_),
        log_temperature_(*this, "log_temperature", {1},
                         nn::Init::constant(std::log(setup.number("temperature", 1, 1e-6, 1e6)))) {
    follow(targets_, critics_, {.rate = setup.number("target_rate", 0.005, 1e-6, 1)});
  }

  Tensor explore(const Tensor& observations, const Tensor& /*environment_steps*/) const override {
    return draw(observations).actions;
  }

  Tensor act(const Tensor& observations) const override { return tanh(slice(policy_(observations), 1, 0, width_)); }

  Output loss(const Transitions& batch) const override {
    const Tensor temperature = detach(exp(log_temperature_));

    const Drawn next = draw(batch.next_observations);
    const Tensor next_value =
        targets_.lower(batch.next_observations, next.actions) - (temperature * next.log_probability);
    const Tensor goal = detach(batch.rewards + (discount_ * (1 - batch.terminated) * next_value));
    const auto error = [&](const Network& q) {
      return square(squeeze(q(batch.observations, batch.actions), 1) - goal);
    };
    const Tensor value_loss = (error(critics_.first) + error(critics_.second)) / 2;

    const Drawn now = draw(batch.observations);
    const Tensor value = with_fixed_parameters([&] { return critics_.lower(batch.observations, now.actions); });
    const Tensor policy_loss = (temperature * now.log_probability) - value;

    const Tensor entropy = -detach(now.log_probability);
    const Tensor temperature_loss = log_temperature_ * (entropy - target_entropy_);
    return mean_loss(
        value_loss + policy_loss + temperature_loss,
        {{"policy_loss", policy_loss}, {"value_loss", value_loss}, {"entropy", entropy}, {"temperature", temperature}});
  }

 private:
  struct Drawn {
    Tensor actions;
    Tensor log_probability;
  };

  /// From a Gaussian, squashed by tanh. The slope's logarithm, log(1 - tanh(u)^2), is in a form that stays finite.
  Drawn draw(const Tensor& observations) const {
    const std::vector<Tensor> outputs = split(policy_(observations), {width_, width_}, 1);
    const Tensor log_std = clamp(outputs[1], -20, 2);
    const Tensor noise = randn(log_std.shape(), {log_std.device(), DType::f32});
    const Tensor u = outputs[0] + (exp(log_std) * noise);
    const Tensor log_density = -(square(noise) / 2) - log_std - (std::log(2 * std::numbers::pi) / 2);
    const Tensor log_slope = 2 * (std::numbers::ln2 - u - softplus(-2 * u));
    return {tanh(u), sum(log_density - log_slope, {1})};
  }

  std::int64_t width_;
  double discount_;
  double target_entropy_;
  Network policy_;
  Critics critics_;
  Critics targets_;
  nn::Parameter log_temperature_;
};

}  // namespace

std::unique_ptr<Algorithm> sac(const Setup& setup) {
  setup.config.require(!setup.spaces.actions.is_discrete(), "rl.algorithm",
                       R"("ppo" or "dqn", since this environment's actions are discrete)");
  const Architecture architecture = setup.architecture({256, 256}, "relu");
  setup.config.require(!architecture.hidden.empty(), "model.hidden",
                       "at least one layer, in which a critic can relate the action to the observation");
  return std::make_unique<Sac>(setup, architecture);
}

}  // namespace troupe::rl
