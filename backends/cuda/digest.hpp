#pragma once

#include "backends/cuda/context.hpp"

namespace troupe::cuda {

/// Queues a kernel that adds a digest of the values' bits and places to the 64 bits at `sum`.
void add_digest(const Context& context, std::span<const float> values, void* sum);

}  // namespace troupe::cuda
