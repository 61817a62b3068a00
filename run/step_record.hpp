#pragma once

#include <compare>
#include <vector>

#include "run/time.hpp"
#include "troupe/train/replica.hpp"

namespace troupe::run {

/// A worker's number for people and for metrics, which its replacement takes over.
struct Slot {
  int number = 0;

  auto operator<=>(const Slot&) const = default;
};

/// A micro-batch whose gradient is not finite.
struct Culprit {
  std::int64_t micro_batch = 0;
  Slot slot;
};

/// What the log says of a step.
struct StepRecord {
  Step step;
  StepResult result;
  double time = 0;  ///< When it ended, in seconds since 1970.
  Duration duration{};
  int workers = 0;
  std::vector<Culprit> culprits;
  std::vector<SampleFault> damaged;

  std::int64_t samples(const Timeline& timeline) const { return timeline.samples(step) - std::ssize(damaged); }
};

}  // namespace troupe::run
