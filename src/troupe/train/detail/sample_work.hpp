#pragma once

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// Traces a training step of so many samples, and runs nothing.
SampleWork sample_work(const Recipe& recipe, std::int64_t samples);

}  // namespace troupe::detail
