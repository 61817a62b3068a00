#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The f32 loss of each target[...] under logits[..., classes]. A negative target is ignored and has no loss; one
/// beyond the classes gives NaN.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets);

}  // namespace troupe
