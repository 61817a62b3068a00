#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The sum of all elements. Floats are added in f32; integers and bools give i32.
Tensor sum(const Tensor& x);

/// The sum along some dimensions, which are dropped, or kept with size 1.
Tensor sum(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, std::vector<int> dims, bool keep_dims = false);

/// The i32 index of the first largest element along a dimension. A NaN counts as the largest.
Tensor argmax(const Tensor& x, int dim);

}  // namespace troupe
