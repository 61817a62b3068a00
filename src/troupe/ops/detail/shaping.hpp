#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

struct Reshape final : ViewOp {
  Shape shape;

  explicit Reshape(Shape shape) : shape(std::move(shape)) {}
  std::string name() const override { return "reshape"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input.reshaped(shape); }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

struct Permute final : ViewOp {
  std::vector<int> order;

  explicit Permute(std::vector<int> order) : order(std::move(order)) {}
  std::string name() const override { return "permute"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input.permuted(order); }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

/// It has no kernel: the pass `place` has each part written where it belongs.
struct Concat final : Op {
  int dim;

  explicit Concat(int dim) : dim(dim) {}
  std::string name() const override { return "concat"; }
  bool reads(const View& /*view*/) const override { return true; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

/// What these tensors, or those that they were cast from, were split from along its first dimension; undefined if they
/// are not all its parts, in order.
Tensor before_split(std::span<const Tensor> parts);

/// Moves dimension 1, which holds the channels at the API, to the end, where kernels want them; and back.
Tensor channels_last(const Tensor& x);
Tensor channels_first(const Tensor& x);

}  // namespace troupe::detail
