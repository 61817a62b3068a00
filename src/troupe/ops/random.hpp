#pragma once

// In a training step, random numbers follow from the job's seed, the step, the op, and the sample's place in the batch
// (the first dimension), so they do not depend on the workers. Elsewhere they follow from `manual_seed`.

#include "troupe/ops/creation.hpp"

namespace troupe {

/// Starts this process's random numbers outside training steps anew.
void manual_seed(std::uint64_t seed);

/// Uniform in [0, 1), before rounding to the dtype.
Tensor rand(const Shape& shape, const TensorOptions& options = {});

/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});

/// Zeroes each element with probability p, and divides the others by 1 - p.
Tensor dropout(const Tensor& x, double p);

}  // namespace troupe
