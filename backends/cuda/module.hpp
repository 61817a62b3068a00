#pragma once

// What the CUDA module offers to libtroupe, which finds these by name.

#include "troupe/graph/detail/backend.hpp"

extern "C" {

/// Throws an InputError that says why, if there is no usable GPU.
void troupe_cuda_list_devices(std::vector<troupe::DeviceInfo>& devices);

void troupe_cuda_make_backend(int index, const troupe::detail::BackendOptions& options,
                              std::unique_ptr<troupe::detail::Backend>& backend);
}
