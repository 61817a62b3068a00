#pragma once

#include "backends/cuda/context.hpp"

namespace troupe::cuda {

/// Compiles CUDA source for the context's GPU, unless the disk has the result, and returns its one kernel, which lives
/// as long as the context. `approximate` trades the last bits of division and of functions such as exp for speed.
const void* compile_kernel(const std::string& source, bool approximate, Context& context);

}  // namespace troupe::cuda
