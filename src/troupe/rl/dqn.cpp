// Deep Q-learning (Mnih et al., 2015), with the double estimate of van Hasselt et al. (2016): the online network picks
// the next action, and the target network values it. The error is not clipped: that would mute the rare transitions
// that end an episode, and values then drift upwards.

#include "troupe/graph/autodiff.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/random.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/rl/algorithm.hpp"

namespace troupe::rl {
namespace {

class Dqn final : public Algorithm {
 public:
  Dqn(const Setup& setup, const Architecture& architecture)
      : Algorithm({.schedule = {.rollout = 4, .buffer = 10'000}, .learning_rate = 2e-3, .anneals = true}),
        choices_(setup.spaces.actions.count),
        discount_(setup.number("discount", 0.99, 0, 1)),
        final_epsilon_(setup.number("final_epsilon", 0.05, 0, 1)),
        exploration_steps_(setup.count("exploration_steps", 10'000)),
        q_(*this, "q", architecture, {choices_}),
        target_(*this, "target", architecture, {choices_}) {
    follow(target_, q_, {.every = setup.count("target_every", 50)});
  }

  /// Epsilon-greedy, where epsilon falls from 1 in a straight line.
  Tensor explore(const Tensor& observations, const Tensor& environment_steps) const override {
    const Tensor epsilon = 1 + ((final_epsilon_ - 1) * minimum(environment_steps / exploration_steps_, 1));
    const auto chance = [&] { return rand({observations.size(0)}, {observations.device(), DType::f32}); };
    const Tensor any = cast(chance() * choices_, DType::i32);
    return where(chance() < epsilon, minimum(any, choices_ - 1), act(observations));
  }

  Tensor act(const Tensor& observations) const override { return argmax(q_(observations), 1); }

  Output loss(const Transitions& batch) const override {
    const Tensor next_value = value_of(act(batch.next_observations), target_(batch.next_observations));
    const Tensor goal = detach(batch.rewards + (discount_ * (1 - batch.terminated) * next_value));
    const Tensor value = value_of(batch.actions, q_(batch.observations));
    return mean_loss(square(value - goal) / 2, {{"q_value", value}});
  }

 private:
  static Tensor value_of(const Tensor& actions, const Tensor& values) {
    return squeeze(gather(values, 1, unsqueeze(actions, 1)), 1);
  }

  std::int64_t choices_;
  double discount_;
  double final_epsilon_;
  std::int64_t exploration_steps_;
  Network q_;
  Network target_;
};

}  // namespace

std::unique_ptr<Algorithm> dqn(const Setup& setup) {
  setup.config.require(setup.spaces.actions.is_discrete(), "rl.algorithm",
                       R"("ppo" or "sac", since this environment's actions are continuous)");
  return std::make_unique<Dqn>(setup, setup.architecture({64, 64}, "relu"));
}

}  // namespace troupe::rl
