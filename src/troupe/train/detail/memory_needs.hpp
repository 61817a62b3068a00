#pragma once

#include "troupe/train/detail/recipe.hpp"

namespace troupe::detail {

/// What a graph replica takes on any device, less most of its kernels' scratch memory. It allocates none of that.
MemoryNeeds memory_needs(const std::shared_ptr<const Recipe>& recipe, const Job& job, int buffers);

}  // namespace troupe::detail
