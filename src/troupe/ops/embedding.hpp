#pragma once

#include "troupe/graph/tensor.hpp"

namespace troupe {

/// The row of weight[count, width] for each of the integer indices[...], as [..., width] in the `default_float` of the
/// indices' device. An index that is out of range gives a row of NaN.
Tensor embedding(const Tensor& indices, const Tensor& weight);

}  // namespace troupe
