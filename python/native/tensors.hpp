#pragma once

// Between our tensors and Python's, which are triples of a dtype as safetensors spells it, a shape, and bytes.

#include <nanobind/nanobind.h>

#include "troupe/core/host_tensor.hpp"

namespace troupe::python {

/// Of anything on the CPU that DLPack shows as contiguous bytes.
std::span<const std::byte> bytes_in(nanobind::handle array);

/// Copies an iterable of names with triples.
NamedTensors from_python(nanobind::handle tensors);

/// A dict of triples, whose memoryviews are valid as long as the tensors are.
nanobind::dict lend_to_python(const NamedTensors& tensors);

}  // namespace troupe::python
