#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// What metrics ask of each row of logits. Each is shaped like the targets, and costs nothing unless it is used.
struct Verdicts {
  Tensor losses;     ///< The cross-entropy.
  Tensor likeliest;  ///< The argmax.
  Tensor ranks;      ///< How many classes come before the target, in the order in which argmax would pick them.
};

/// Within a trace they are made once for the same tensors, and from a large head's logits a chunk at a time.
Verdicts verdicts_on(const Tensor& logits, const Tensor& targets);

}  // namespace troupe::detail
