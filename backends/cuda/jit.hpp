#pragma once

#include "backends/cuda/context.hpp"
#include "backends/cuda/source.hpp"

namespace troupe::cuda {

/// Compiles CUDA source for the context's GPU, unless the disk has the result, and returns its one kernel, which lives
/// as long as the context.
const void* compile_kernel(const Source& source, Context& context);

}  // namespace troupe::cuda
