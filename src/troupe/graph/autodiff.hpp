#pragma once

#include <functional>
#include <vector>

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The gradient of a scalar with respect to each of `inputs`; undefined for one that it does not depend on.
std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& inputs);

/// The same values, through which no gradient flows. Outside a training step it computes them and lets go of their
/// history, which a loop that feeds a tensor back into itself needs.
Tensor detach(const Tensor& x);

/// Calls `block`, and has the backward pass compute what it needs of the block again instead of keeping it in memory.
/// The gradients do not change.
Tensor checkpoint(const std::function<Tensor()>& block);

}  // namespace troupe
