#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// What a model makes of a micro-batch: its loss, and what metrics need.
///
/// The loss is a sum and a count. Each is added over the whole step before the one is divided by the other, so the
/// result does not depend on how a batch is cut.
struct Output {
  Tensor loss;         ///< A scalar: the sum over all targets.
  Tensor count;        ///< A scalar: how many targets that is.
  Tensor logits;       ///< [..., classes], if the task has classes.
  Tensor targets;      ///< [...], with `logits` or `predictions`.
  Tensor predictions;  ///< [...], if the targets are numbers.
};

/// The cross-entropy of logits[..., classes] for targets[...], of which negative ones are ignored.
Output classification(const Tensor& logits, const Tensor& targets);

/// The squared error of predictions for targets of the same shape.
Output regression(const Tensor& predictions, const Tensor& targets);

}  // namespace troupe
