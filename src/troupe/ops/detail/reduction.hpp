#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// Reduces [outer, n, inner] to [outer, inner]. The input is f32, bf16 or i32.
struct Reduce final : Op {
  enum class Kind : std::uint8_t { sum, sum_of_squares, argmax };
  Kind kind;

  explicit Reduce(Kind kind) : kind(kind) {}
  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  bool may_widen() const override { return true; }
};

/// The sum of the squares along one dimension, without a tensor of the squares.
Tensor sum_of_squares(const Tensor& x, int dim);

}  // namespace troupe::detail
