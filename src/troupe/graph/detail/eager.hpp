#pragma once

// Running a graph because somebody reads a value: plan it, run it once, and keep the results in their nodes.

#include "troupe/graph/detail/node.hpp"

namespace troupe::detail {

/// A tensor without history over values that are already on its device.
Tensor leaf(Memory memory, const TensorType& type, Device device);

Tensor upload(const HostTensor& values, Device device);

/// Computes, in one plan, those of the tensors that have not been. They must lie on one device.
void evaluate(std::span<const Tensor> tensors);

HostTensor download(const Tensor& tensor);

}  // namespace troupe::detail
