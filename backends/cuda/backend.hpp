#pragma once

#include "troupe/graph/detail/backend.hpp"

namespace troupe::cuda {

/// Its queue is a stream of its own, and its recordings are CUDA graphs.
std::unique_ptr<detail::Backend> make_backend(int device, const detail::BackendOptions& options);

}  // namespace troupe::cuda
