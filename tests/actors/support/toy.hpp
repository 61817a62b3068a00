#pragma once

#include <set>

#include "actors/worker/device_worker.hpp"

namespace troupe::toy {

/// Least squares with momentum on a dozen weights. Its sums round differently in different orders, and its gradient
/// spans several shards and buckets, so it goes wrong in all the ways that a real model would.
struct Options {
  std::int64_t train_samples = 50;
  std::int64_t valid_samples = 11;
  std::uint64_t fingerprint = 7;
  float valid_truth = 1;  ///< Training takes the weights from 0 to 1, so with less the held-out loss turns upward.
  std::string preparation;
  bool micro_batch_matters = false;
  SampleWork work;
  bool has_ownership = true;
  std::uint64_t frozen_fingerprint = 0;
  std::set<std::int64_t> poisoned_samples;  ///< Their gradient is NaN.
  std::set<std::int64_t> damaged_samples;   ///< Of the training data.
  std::set<std::int64_t> damaged_valid_samples;

  /// Unless 0, it acts in five groups at the first step and then this often. What they bring depends on the weights and
  /// on all earlier experience, and shifts the truth that it learns.
  std::int64_t acts_every = 0;

  std::function<void(Step, std::int64_t group)> on_act = [](Step, std::int64_t) {};
  std::function<void(MicroBatch)> on_accumulate = [](MicroBatch) {};

  /// It gets the weights that the replica owns, and may change them.
  std::function<void(Step, const std::map<std::int64_t, float*>&)> on_update = [](Step, const auto&) {};
};

/// Reads the key toy.rate too.
actors::LoadedJob load(const Config& config, const Options& options);

/// What a job must come to, from a plain loop over one replica.
struct Course {
  std::vector<std::vector<float>> weights;  ///< After each step, from step 0.
  std::vector<StepResult> results;          ///< Likewise.
  std::vector<double> valid_losses;         ///< Likewise.
  Step end;                                 ///< The last, which early stopping may bring forward.
  Step model;                               ///< Whose weights the run ends with.
};

Course train_plainly(const Config& config, Options options);

std::vector<float> weights_of(const NamedTensors& model);

}  // namespace troupe::toy
