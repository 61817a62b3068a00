#pragma once

#include <functional>

#include "troupe/core/host_tensor.hpp"

namespace troupe::detail {

/// Rearranges the inputs of each micro-batch on the host, so that short samples cost less than long ones. The targets
/// stay as they are. A program is traced for each shape that comes of it, so there should be few.
struct BatchPacking {
  /// What the model gets in place of inputs that are stacked one after another. It has their dtype.
  std::function<HostTensor(std::span<const std::byte> inputs, std::int64_t samples)> pack;

  /// The shape with the most elements that so many samples can come to. It has room for them unpacked, too.
  std::function<Shape(std::int64_t samples)> largest;

  explicit operator bool() const { return static_cast<bool>(pack); }
};

/// All that the program of a micro-batch depends on.
struct BatchSize {
  std::int64_t samples = 0;
  Shape packed;  ///< Of the inputs, if they are packed. Empty stands for the largest.

  BatchSize(std::int64_t count = 0, Shape inputs = {}) : samples(count), packed(std::move(inputs)) {}
  auto operator<=>(const BatchSize&) const = default;
};

}  // namespace troupe::detail
