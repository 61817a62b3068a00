#pragma once

#include "troupe/core/config.hpp"
#include "troupe/metrics/output.hpp"
#include "troupe/rl/environment.hpp"
#include "troupe/rl/network.hpp"

namespace troupe::rl {

/// A micro-batch of steps in environments. All but the observations are f32, unless they say otherwise.
struct Transitions {
  Tensor observations;       ///< [batch, ...], normalised, in the job's precision.
  Tensor actions;            ///< As `explore` chose them: i32[batch], or [batch, width].
  Tensor rewards;            ///< [batch]
  Tensor terminated;         ///< [batch]: 1 or 0. It is 0 where an episode was truncated.
  Tensor next_observations;  ///< What the step led to, also at an episode's end. An on-policy `loss` gets none.
  Tensor notes;              ///< [batch, notes], as `annotate` and `review` have left them.
};

/// What all environments have just been through, on the host.
struct Rollout {
  struct Transition {
    float reward = 0;
    bool terminated = false;
    bool ends_episode = false;  ///< It is terminated or truncated.
    std::span<float> notes;
  };

  std::int64_t steps = 0;  ///< Of each environment.
  std::int64_t environments = 0;
  std::function<Transition(std::int64_t step, std::int64_t environment)> at;
};

/// How acting and learning take turns. These are defaults for the keys of the same names in the section `rl`.
struct Schedule {
  std::int64_t environments = 1;
  std::int64_t rollout = 1;  ///< The steps that each environment takes in a turn.

  /// An on-policy algorithm then goes through that rollout this many times, and forgets it.
  std::int64_t epochs = 0;

  /// Any other takes this many steps on samples from a replay buffer, which it first fills with some random actions.
  std::int64_t updates = 1;
  std::int64_t buffer = 100'000;
  std::int64_t warmup = 1000;

  bool is_on_policy() const { return epochs > 0; }
};

/// What an algorithm is made from.
struct Setup {
  const Config& config;
  Spaces spaces;
  EncoderFactory encoder;

  /// From `model.hidden` and `model.activation`, with these defaults.
  Architecture architecture(std::vector<std::int64_t> hidden, const std::string& activation) const;

  /// A key of the section `rl`, which must lie within these bounds.
  double number(const std::string& key, double fallback, double least, double most) const;
  std::int64_t count(const std::string& key, std::int64_t fallback, std::int64_t least = 1) const;
};

/// A policy with all that trains it. Its functions of tensors are traced once, as a model is.
///
/// Discrete actions are i32[batch]. Continuous ones are f32[batch, width], with -1 and 1 for their bounds; the
/// environment gets them clipped to those.
class Algorithm : public nn::Module {
 public:
  struct Options {
    Schedule schedule;
    std::int64_t notes = 0;       ///< How many `annotate` makes for a transition.
    bool normalize = false;       ///< The default of `rl.normalize`, for observations that are values.
    double learning_rate = 3e-4;  ///< That of `optimizer.lr`,
    bool anneals = false;         ///< and whether it falls to 0 in a straight line unless the job has a `schedule`.
  };

  /// After every so many steps, each parameter of a target network moves by this share of the way to its source's.
  struct Pace {
    double rate = 1;
    std::int64_t every = 1;
  };

  struct Following {
    nn::Module target;
    nn::Module source;
    Pace pace;
  };

  explicit Algorithm(const Options& options) : options_(options) {}
  virtual ~Algorithm() = default;

  /// The actions to collect experience with, after this many steps of all environments, which is an f32 scalar.
  virtual Tensor explore(const Tensor& observations, const Tensor& environment_steps) const = 0;

  /// The actions to be evaluated by.
  virtual Tensor act(const Tensor& observations) const = 0;

  /// [batch, notes] to keep with new transitions, from the weights that have acted.
  virtual Tensor annotate(const Transitions& /*batch*/) const { return {}; }

  /// May change the notes of a whole rollout, before any is learnt from.
  virtual void review(const Rollout& /*rollout*/) const {}

  virtual Output loss(const Transitions& batch) const = 0;

  const Options& options() const { return options_; }
  const std::vector<Following>& followings() const { return followings_; }

 protected:
  /// Makes a target network of a module that is built like its source. It starts as a copy, and must get no gradient.
  void follow(const nn::Module& target, const nn::Module& source, Pace pace);

 private:
  Options options_;
  std::vector<Following> followings_;
};

/// Calls `block`, in which parameters are constants: a gradient flows through a network, and not into it.
Tensor with_fixed_parameters(const std::function<Tensor()>& block);

/// An output whose loss is the mean of these, of which there is one for each transition.
Output mean_loss(const Tensor& losses, std::vector<std::pair<std::string, Tensor>> figures = {});

using AlgorithmFactory = std::function<std::unique_ptr<Algorithm>(const Setup&)>;

std::unique_ptr<Algorithm> dqn(const Setup& setup);
std::unique_ptr<Algorithm> ppo(const Setup& setup);
std::unique_ptr<Algorithm> sac(const Setup& setup);

}  // namespace troupe::rl
