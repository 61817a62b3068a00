#pragma once

// Ops that rearrange elements. A negative dimension counts from the end. All but `concat`, `stack` and `repeat` cost
// nothing where the op that takes their result can read it in place.

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The same elements in the same order. One size may be -1, to be worked out.
Tensor reshape(const Tensor& x, Shape shape);

/// Joins the dimensions from `first` to `last` into one.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);

/// Dimension i of the result is dimension `order[i]` of x.
Tensor permute(const Tensor& x, std::vector<int> order);

Tensor transpose(const Tensor& x, int a, int b);

/// Repeats x along new leading dimensions, and along those of size 1. A size of -1 keeps that of x.
Tensor expand(const Tensor& x, Shape shape);

/// Consecutive parts, whose sizes add up to that of the dimension.
std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, int dim);

/// The part from `begin` up to, not including, `end` along one dimension.
Tensor slice(const Tensor& x, int dim, std::int64_t begin, std::int64_t end);

Tensor concat(const std::vector<Tensor>& parts, int dim);

/// Adds a dimension of size 1, which is dimension `dim` of the result.
Tensor unsqueeze(const Tensor& x, int dim);

/// Drops a dimension if it has size 1.
Tensor squeeze(const Tensor& x, int dim);

/// Joins tensors of one shape along a new dimension; and takes them apart again.
Tensor stack(const std::vector<Tensor>& parts, int dim = 0);
std::vector<Tensor> unbind(const Tensor& x, int dim = 0);

/// Copies of x side by side, so many along each dimension. Further counts in front add dimensions.
Tensor repeat(const Tensor& x, const Shape& counts);

}  // namespace troupe
