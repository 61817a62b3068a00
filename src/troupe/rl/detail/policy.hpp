#pragma once

#include "troupe/rl/detail/experience.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// A job's algorithm, taking observations and transitions as they are stored. Its functions check what the algorithm
/// returns.
struct Policy {
  /// The means and variances of the observations, which are saved with the weights. They change only between turns, so
  /// that a turn is learnt from as it was seen. The first two are those of the last step, to evaluate and export with.
  struct Normalizer : nn::Module {
    nn::RunningStatistic mean;
    nn::RunningStatistic variance;
    nn::RunningStatistic next_mean;
    nn::RunningStatistic next_variance;

    Normalizer(const Module& parent, std::int64_t width);
  };

  std::shared_ptr<const rl::Algorithm> algorithm;
  std::optional<Normalizer> normalizer;
  World world;
  ExperienceLayout layout;

  /// How many observations a sample has in training: an on-policy one needs no next.
  int observations_a_sample() const { return layout.turns.schedule.is_on_policy() ? 1 : 2; }

  /// Of an observation, with these dimensions before it.
  TensorType observations(Shape leading) const;

  /// Without `environment_steps`, the actions of evaluation.
  Tensor actions(const Tensor& observations, const Tensor& environment_steps = {}) const;
  Tensor notes(const Batch& batch) const;
  Output loss(const Batch& batch) const { return algorithm->loss(transitions(batch)); }

 private:
  Tensor prepared(const Tensor& observations, bool for_next_step = true) const;
  rl::Transitions transitions(const Batch& batch) const;
};

}  // namespace troupe::detail
