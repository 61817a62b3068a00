#include "troupe/ops/detail/packed_weight.hpp"

#include <algorithm>

#include "troupe/ops/detail/bodies/codes.hpp"
#include "troupe/ops/detail/bodies/packing.hpp"
#include "troupe/ops/detail/table.hpp"
#include "troupe/ops/elementwise.hpp"

namespace troupe::detail {
namespace {

int bits_of(Packing packing) { return packing == Packing::nf4 ? 4 : 8; }

/// Appendix E of the QLoRA paper.
constexpr float normal_quantiles[] = {
    -1.F,        -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0.F,
    0.07958030F, 0.16093020F,  0.24611230F,  0.33791524F,  0.44070983F,  0.56261700F,  0.72295684F,  1.F};

/// Both kinds of 8 bits have fewer than 256 values, so the outermost are there twice.
float level(Packing packing, std::int64_t code) {
  if (packing == Packing::nf4) return normal_quantiles[code];
  const std::int64_t steps = code - 128;
  if (packing == Packing::int8) return static_cast<float>(std::max<std::int64_t>(steps, -127)) / 127;
  constexpr Coding e4m3{0, 8, 3};
  constexpr std::int64_t largest = 0x7e;
  return std::copysign(e4m3.value_of(std::min(std::abs(steps), largest)) / e4m3.value_of(largest),
                       static_cast<float>(steps));
}

Tensor levels_of(Packing packing, Device device) {
  return shared_table("levels " + std::to_string(static_cast<int>(packing)), {1, 1 << bits_of(packing)}, device,
                      [&](std::int64_t /*row*/, std::int64_t code) { return level(packing, code); });
}

}  // namespace

bool can_pack(const Shape& shape) { return shape.size() == 2 && element_count(shape) % packed_block == 0; }

TensorType packed_codes(Packing packing, const Shape& shape) {
  return {DType::u8, {element_count(shape) * bits_of(packing) / 8}};
}

TensorType packed_scales(const Shape& shape) { return {DType::f32, {element_count(shape) / packed_block}}; }

Packed pack(const Tensor& values, Packing packing) {
  const TensorType scales = packed_scales(values.shape());
  const auto parts = for_each({"pack", Pack{bits_of(packing)}, {.inner = scales.size(), .cost = 8 * packed_block}},
                              {cast(values, DType::f32), levels_of(packing, values.device())},
                              {packed_codes(packing, values.shape()), scales});
  return {parts[0], parts[1]};
}

Tensor unpack(const Packed& packed, Packing packing, const TensorType& type) {
  const auto with = [&]<class Body>(const Body& body) {
    return for_each("unpack", body, {.inner = type.size() / Body::run, .cost = Body::run},
                    {packed.codes, packed.scales, levels_of(packing, packed.codes.device())}, type);
  };
  if (type.dtype == DType::f32) return bits_of(packing) == 4 ? with(Unpack<4, float>()) : with(Unpack<8, float>());
  return bits_of(packing) == 4 ? with(Unpack<4, std::uint16_t>()) : with(Unpack<8, std::uint16_t>());
}

Tensor as_weight(const Packed& packed, Packing packing, const Shape& shape) {
  const TensorType type{DType::f32, shape};
  return apply(PackedWeight(packing), {unpack(packed, packing, type), packed.codes, packed.scales}, type);
}

}  // namespace troupe::detail
