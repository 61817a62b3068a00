#pragma once

#include "troupe/graph/detail/backend.hpp"

namespace troupe::cpu {

DeviceInfo describe();

/// Its queue is the calling thread, helped by OpenMP's: work is done when a call returns.
std::unique_ptr<detail::Backend> make_backend(const detail::BackendOptions& options);

}  // namespace troupe::cpu
