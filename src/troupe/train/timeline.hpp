#pragma once

#include <cstdint>

#include "troupe/core/range.hpp"
#include "troupe/core/step.hpp"
#include "troupe/train/job.hpp"

namespace troupe {

struct MicroBatch {
  Step step;
  std::int64_t index = 0;  ///< Within the step, from 0.

  bool operator==(const MicroBatch&) const = default;
};

/// Which samples make up each step: a pure function of the job and the size of the data, whoever asks and in any order.
/// An epoch holds each sample once, in an order of its own, so its last step may be short, or else dropped.
class Timeline {
 public:
  /// The job's `micro_batch` must be set.
  Timeline(const Job& job, std::int64_t train_samples);

  Step last_step() const { return last_step_; }
  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }

  /// Counts from 0.
  std::int64_t epoch(Step step) const;
  std::int64_t samples(Step step) const;
  std::int64_t micro_batches(Step step) const;

  /// The places in its step's batch that a micro-batch covers.
  Range places(MicroBatch micro_batch) const;

  /// The data set's index of the sample at a place in a step's batch.
  std::int64_t sample(Step step, std::int64_t place) const;

 private:
  /// Within its epoch.
  std::int64_t samples_before(Step step) const;

  std::uint64_t seed_;
  std::int64_t train_samples_;
  std::int64_t batch_;
  std::int64_t micro_batch_;
  std::int64_t steps_per_epoch_ = 0;
  Step last_step_;
};

}  // namespace troupe
