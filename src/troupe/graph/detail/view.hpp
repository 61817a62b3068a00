#pragma once

#include <optional>
#include <span>

#include "troupe/core/shape.hpp"

namespace troupe::detail {

/// Where a tensor's elements lie in a block of memory. Strides and offset count elements.
struct View {
  DType dtype = DType::f32;
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  /// Row-major, from the start of the block.
  static View dense(const TensorType& type);

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const { return element_count(shape); }
  TensorType type() const { return {dtype, shape}; }

  /// Row-major without gaps, at any offset.
  bool contiguous() const;

  /// Whether the spans from first to last element meet, in the same block.
  bool overlaps(const View& other) const;

  /// The same elements in the same order under another shape, if strides can express that.
  std::optional<View> reshaped(const Shape& new_shape) const;

  /// Dimension i of the result is dimension `order[i]` of this.
  View permuted(std::span<const int> order) const;

  /// The dimensions from the largest stride to the smallest.
  std::vector<int> memory_order() const;

  bool operator==(const View&) const = default;
};

std::vector<int> inverse(std::span<const int> order);

/// Gives views of one shape the fewest dimensions that they can share, and at least one.
void coalesce(std::span<View> views);

}  // namespace troupe::detail
