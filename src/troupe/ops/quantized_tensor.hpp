#pragma once

#include "troupe/core/quantized.hpp"
#include "troupe/graph/tensor.hpp"

namespace troupe {

/// Codes and their scales on a device, as core/quantized.hpp describes them. Like a Tensor it is immutable, cheap to
/// copy, and computed when it is read. ops/quantization.hpp has its ops.
class QuantizedTensor {
 public:
  /// A copy of codes and scales from the host.
  explicit QuantizedTensor(const HostQuantized& values, Device device = {});

  /// From its parts, which lie on one device. The scales are positive.
  QuantizedTensor(CodeType type, Shape shape, Tensor codes, Tensor scales);

  CodeType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Device device() const { return codes_.device(); }
  const Tensor& codes() const { return codes_; }
  const Tensor& scales() const { return scales_; }

  QuantizedTensor to(Device device) const { return {type_, shape_, codes_.to(device), scales_.to(device)}; }
  HostQuantized read() const { return {type_, shape_, codes_.read(), scales_.read()}; }

 private:
  CodeType type_;
  Shape shape_;
  Tensor codes_;
  Tensor scales_;
};

}  // namespace troupe
