#pragma once

// Ops that pick elements by their indices, which are integer tensors. No op can report an index that is out of range
// from inside a step: it picks NaN, or 0 from integers, and nothing is added at it.

#include "troupe/graph/tensor.hpp"
#include "troupe/ops/pad_options.hpp"

namespace troupe {

/// For dim = 1, result[i][j][k] = x[i][indices[i][j][k]][k]. Along the other dimensions `indices` is no larger than x.
Tensor gather(const Tensor& x, int dim, const Tensor& indices);

/// x, with source[i][j][k] added to its element [i][indices[i][j][k]][k], for dim = 1. The order of the sums is fixed.
Tensor scatter_add(const Tensor& x, int dim, const Tensor& indices, const Tensor& source);

/// The slices of x along a dimension that indices[n] names.
Tensor index_select(const Tensor& x, int dim, const Tensor& indices);

/// Reverses the order along some dimensions.
Tensor flip(const Tensor& x, const std::vector<int>& dims);

/// `widths` has what to add before and after the last dimension, then the one before it, and so on. A negative width
/// takes elements away.
Tensor pad(const Tensor& x, const std::vector<std::int64_t>& widths, const PadOptions& options = {});

/// i32 [..., classes], with a 1 at each of indices[...].
Tensor one_hot(const Tensor& indices, std::int64_t classes);

/// x[..., rows, columns] with zeros above, or below, a diagonal. Those above the main one count from 1.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// Elements, and their i32 indices along the dimension that they were picked from.
struct Picked {
  Tensor values;
  Tensor indices;
};

/// The first largest, or smallest, element along a dimension. A NaN beats all others.
Picked max(const Tensor& x, int dim, bool keep_dim = false);
Picked min(const Tensor& x, int dim, bool keep_dim = false);

/// Equal elements keep their order, and NaN counts as the largest.
Picked sort(const Tensor& x, int dim = -1, bool descending = false);
Tensor argsort(const Tensor& x, int dim = -1, bool descending = false);

/// The first k of `sort`, from the largest down or from the smallest up.
Picked topk(const Tensor& x, std::int64_t k, int dim = -1, bool largest = true);

}  // namespace troupe
