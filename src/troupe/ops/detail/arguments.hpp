#pragma once

#include <string_view>
#include <vector>

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// Unless `valid`, throws as in "matmul: expected matrices that can be multiplied, got f32[2, 3] and f32[4, 5]".
void expect(bool valid, std::string_view op, std::string_view expected, const std::vector<Tensor>& got = {});

/// A dimension counted from the front, given one that may count from the end.
int resolve_dim(std::string_view op, int dim, int rank);

/// The shape that both broadcast to.
Shape broadcast_shape(std::string_view op, const Shape& a, const Shape& b);

}  // namespace troupe::detail
