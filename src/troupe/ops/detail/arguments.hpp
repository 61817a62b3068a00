#pragma once

#include <string_view>
#include <vector>

#include "troupe/graph/tensor.hpp"
#include "troupe/ops/sizes.hpp"

namespace troupe::detail {

/// Unless `valid`, throws as in "matmul: expected matrices that can be multiplied, got f32[2, 3] and f32[4, 5]".
void expect(bool valid, std::string_view op, std::string_view expected, const std::vector<Tensor>& got = {});

/// A dimension counted from the front, given one that may count from the end.
int resolve_dim(std::string_view op, int dim, int rank);

/// The shape that both broadcast to.
Shape broadcast_shape(std::string_view op, const Shape& a, const Shape& b);

/// A size for each of so many spatial dimensions, none below `least`. `what` names the setting.
Shape resolve_sizes(std::string_view op, std::string_view what, const Sizes& sizes, int dims, std::int64_t least);

/// As f32 if it is floating-point, else as i32.
Tensor widened(const Tensor& x);

/// The dtype of a function of x that is not an integer.
DType float_dtype_of(const Tensor& x);

}  // namespace troupe::detail
