#pragma once

#include <algorithm>

#include "tests/library/fixtures.hpp"
#include "troupe/graph/detail/node.hpp"

namespace troupe::testing {

/// How many products of integers a value is computed with.
inline std::int64_t int8_products_in(const Tensor& y) {
  const detail::Assignment stored{detail::apply(detail::Placeholder(1, 0), {}, y.type(), y.device()), y};
  return std::ranges::count(kernels_of(detail::optimize({&stored, 1})), "int8_matmul");
}

}  // namespace troupe::testing
