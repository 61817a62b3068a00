// Proximal policy optimization with the clipped objective (Schulman et al., 2017), on generalized advantage estimates
// (Schulman et al., 2016). The policy is categorical, or a Gaussian whose spread is a parameter.

#include <cmath>
#include <numbers>

#include "troupe/ops/activation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/rl/algorithm.hpp"

namespace troupe::rl {
namespace {

class Ppo final : public Algorithm {
 public:
  Ppo(const Setup& setup, const Architecture& architecture)
      : Algorithm({.schedule = {.environments = 8, .rollout = 256, .epochs = 10}, .notes = 3, .normalize = true}),
        is_discrete_(setup.spaces.actions.is_discrete()),
        discount_(setup.number("discount", 0.99, 0, 1)),
        lambda_(setup.number("gae_lambda", 0.95, 0, 1)),
        clip_range_(setup.number("clip_range", 0.2, 0, 10)),
        value_weight_(setup.number("value_weight", 0.5, 0, 1000)),
        entropy_weight_(setup.number("entropy_weight", 0, 0, 1000)),
        policy_(
            *this, "policy", architecture,
            {.outputs = is_discrete_ ? setup.spaces.actions.count : setup.spaces.actions.width(), .head_gain = 0.01}),
        value_(*this, "value", architecture, {.outputs = 1, .head_gain = 1}) {
    if (!is_discrete_) log_std_ = {*this, "log_std", {setup.spaces.actions.width()}, nn::Init::constant(0)};
  }

  Tensor explore(const Tensor& observations, const Tensor& /*environment_steps*/) const override {
    const Tensor outputs = policy_(observations);
    const TensorOptions floats{outputs.device(), DType::f32};
    if (is_discrete_) return argmax(outputs - log(-log(rand(outputs.shape(), floats))), 1);  // With Gumbel noise.
    return outputs + (exp(log_std_) * randn(outputs.shape(), floats));
  }

  Tensor act(const Tensor& observations) const override {
    return is_discrete_ ? argmax(policy_(observations), 1) : policy_(observations);
  }

  /// The log-probability of the action, the value of its state, and that of the next.
  Tensor annotate(const Transitions& batch) const override {
    return concat(
        {unsqueeze(judge(batch).log_probability, 1), value_(batch.observations), value_(batch.next_observations)}, 1);
  }

  /// Puts the return and the advantage in place of the two values. Advantages are standardised over the rollout, so
  /// that they do not depend on how a batch is cut.
  void review(const Rollout& rollout) const override {
    double total = 0;
    double squares = 0;
    for (std::int64_t environment = 0; environment < rollout.environments; ++environment) {
      double advantage = 0;
      for (std::int64_t step = rollout.steps - 1; step >= 0; --step) {
        const auto [reward, terminated, ends_episode, notes] = rollout.at(step, environment);
        const double surprise = reward + (terminated ? 0 : discount_ * notes[2]) - notes[1];
        advantage = surprise + (ends_episode ? 0 : discount_ * lambda_ * advantage);
        notes[1] += static_cast<float>(advantage);
        notes[2] = static_cast<float>(advantage);
        total += advantage;
        squares += advantage * advantage;
      }
    }
    const auto count = static_cast<double>(rollout.steps * rollout.environments);
    const double mean = total / count;
    const double deviation = std::sqrt(std::max((squares / count) - (mean * mean), 0.0));
    for (std::int64_t environment = 0; environment < rollout.environments; ++environment) {
      for (std::int64_t step = 0; step < rollout.steps; ++step) {
        float& advantage = rollout.at(step, environment).notes[2];
        advantage = static_cast<float>((advantage - mean) / (deviation + 1e-8));
      }
    }
  }

  Output loss(const Transitions& batch) const override {
    const std::vector<Tensor> notes = unbind(batch.notes, 1);
    const Tensor& returns = notes[1];
    const Tensor& advantages = notes[2];
    const auto [log_probability, entropy] = judge(batch);
    const Tensor log_ratio = log_probability - notes[0];
    const Tensor ratio = exp(log_ratio);
    const Tensor policy_loss =
        -minimum(ratio * advantages, clamp(ratio, 1 - clip_range_, 1 + clip_range_) * advantages);
    const Tensor value_loss = square(squeeze(value_(batch.observations), 1) - returns);
    return mean_loss(policy_loss + (value_weight_ * value_loss) - (entropy_weight_ * entropy),
                     {{"policy_loss", policy_loss},
                      {"value_loss", value_loss},
                      {"entropy", entropy},
                      {"kl", ratio - 1 - log_ratio}});
  }

 private:
  struct Judgement {
    Tensor log_probability;
    Tensor entropy;
  };

  Judgement judge(const Transitions& batch) const {
    const Tensor outputs = policy_(batch.observations);
    if (is_discrete_) {
      const Tensor logs = log_softmax(outputs, 1);
      return {squeeze(gather(logs, 1, unsqueeze(batch.actions, 1)), 1), -sum(exp(logs) * logs, {1})};
    }
    const Tensor log_norm = expand(log_std_ + (std::log(2 * std::numbers::pi) / 2), outputs.shape());
    const Tensor distance = (batch.actions - outputs) / exp(log_std_);
    return {-sum((square(distance) / 2) + log_norm, {1}), sum(log_norm + 0.5, {1})};
  }

  bool is_discrete_;
  double discount_;
  double lambda_;
  double clip_range_;
  double value_weight_;
  double entropy_weight_;
  Network policy_;
  Network value_;
  nn::Parameter log_std_;
};

}  // namespace

std::unique_ptr<Algorithm> ppo(const Setup& setup) {
  return std::make_unique<Ppo>(setup, setup.architecture({64, 64}, "tanh"));
}

}  // namespace troupe::rl
