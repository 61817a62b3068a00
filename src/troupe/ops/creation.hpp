#pragma once

#include <optional>

#include "troupe/graph/tensor.hpp"

namespace troupe {

struct TensorOptions {
  Device device;
  std::optional<DType> dtype;  ///< The device's `default_float` unless given.
};

Tensor full(const Shape& shape, double value, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});

/// 0, 1, ... up to, not including, `end`; of the device's `default_int` unless told otherwise.
Tensor arange(std::int64_t end, const TensorOptions& options = {});

}  // namespace troupe
