#pragma once

#include "troupe/graph/detail/backend.hpp"
#include "troupe/ops/custom.hpp"

namespace troupe::detail {

/// An op with a user's kernels.
struct Custom final : Op {
  CustomOp kernels;

  explicit Custom(CustomOp kernels) : kernels(std::move(kernels)) {}
  std::string name() const override { return kernels.name; }

  /// The user's kernel for a kind of device. Throws an InputError if there is none.
  Kernel bind(Device::Kind kind, const Operands& operands, void* stream) const;
};

/// As `detach`, but never computes anything at once.
Tensor without_gradient(const Tensor& x);

/// The result of a sum or a product over no elements. What `inputs` were made from gets a gradient of zeros, not none.
Tensor over_nothing(const Tensor& value, std::vector<Tensor> inputs);

}  // namespace troupe::detail
