#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/dtype.hpp"

namespace troupe {

/// A tensor's size along each dimension, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// The number of elements. Throws if a size is negative or the product overflows.
std::int64_t element_count(std::span<const std::int64_t> shape);

/// As in "[128, 10]".
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  std::int64_t size() const { return element_count(shape); }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// As in "f32[128, 10]".
std::string to_string(const TensorType& type);

}  // namespace troupe
