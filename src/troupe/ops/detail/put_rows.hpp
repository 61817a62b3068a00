#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe::detail {

/// table[batch, capacity, width] with rows[batch, n, width] at the distinct places[batch, n]; a place out of range
/// drops its row. A plan that assigns the result to the table writes only those rows. It has no gradient.
Tensor put_rows(const Tensor& table, const Tensor& places, const Tensor& rows);

}  // namespace troupe::detail
