#pragma once

// Between LibTorch's tensors and ours.

#include <torch/types.h>

#include "troupe/train/detail/foreign.hpp"

namespace troupe::libtorch::detail {

using Tensors = std::map<std::string, torch::Tensor>;

/// How a tensor is saved: f16 as f32, and the integers that we lack as i32. Throws for a dtype that would lose bits.
TensorType stored_type(const std::string& name, const torch::Tensor& tensor);
std::map<std::string, TensorType> stored_types(const Tensors& tensors);

HostTensor download(const std::string& name, const torch::Tensor& tensor);

/// Overwrites a tensor whose `stored_type` is that of the values.
void upload(const torch::Tensor& tensor, const HostTensor& values);

/// A copy on the device, which does not wait for the work that is queued there.
torch::Tensor upload(const troupe::detail::Rows& rows, torch::Device device);

}  // namespace troupe::libtorch::detail
