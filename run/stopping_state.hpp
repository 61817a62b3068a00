#pragma once

#include <optional>
#include <string>

#include "troupe/train/timeline.hpp"

namespace troupe::run {

/// What early stopping knows after the evaluation of one step.
struct StoppingState {
  std::string metric;  ///< This and `min_delta` are the rule that it was counted by.
  double min_delta = 0;
  Step step;
  std::optional<double> mark;  ///< The score of the last evaluation that counted as an improvement.
  std::int64_t stale = 0;      ///< How many have come since.
};

}  // namespace troupe::run
