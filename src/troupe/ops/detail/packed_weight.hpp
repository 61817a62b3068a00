#pragma once

#include "troupe/graph/detail/op.hpp"
#include "troupe/ops/packing.hpp"

namespace troupe::detail {

/// u8 codes and f32 scales.
struct Packed {
  Tensor codes;
  Tensor scales;
};

/// Whether values of this shape fill whole blocks.
bool can_pack(const Shape& shape);

TensorType packed_codes(Packing packing, const Shape& shape);
TensorType packed_scales(const Shape& shape);

Packed pack(const Tensor& values, Packing packing);
Tensor unpack(const Packed& packed, Packing packing, const TensorType& type);

/// Passes on a matrix that is unpacked to f32. Its other inputs are the codes and the scales, which a product unpacks
/// for itself.
struct PackedWeight final : ViewOp {
  Packing packing;

  explicit PackedWeight(Packing packing) : packing(packing) {}
  std::string name() const override { return "packed_weight"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
};

Tensor as_weight(const Packed& packed, Packing packing, const Shape& shape);

}  // namespace troupe::detail
