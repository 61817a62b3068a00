#include "troupe/store/detail/floats.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace troupe::detail {
namespace {

float from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float from_f16(std::uint32_t bits) {
  const std::uint32_t exponent = (bits >> 10) & 31;
  const std::uint32_t fraction = bits & 1023;
  const std::uint32_t magnitude = exponent == 0 ? std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F)
                                                : ((exponent == 31 ? 255 : exponent + 112) << 23) | (fraction << 13);
  return std::bit_cast<float>(((bits >> 15) << 31) | magnitude);
}

template <auto convert>
HostTensor widened(const StoredTensor& stored) {
  HostTensor tensor(TensorType{DType::f32, stored.shape});
  const std::span<std::byte> out = tensor.bytes();
  for (std::size_t i = 0; i < out.size() / sizeof(float); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &stored.bytes[i * sizeof bits], sizeof bits);
    const float value = convert(bits);
    std::memcpy(&out[i * sizeof value], &value, sizeof value);
  }
  return tensor;
}

/// A value is infinite or NaN if all bits of its exponent are set. Without a branch, the loop is vectorised.
template <class Bits>
bool none_has_all(Bits exponent, std::span<const std::byte> bytes) {
  Bits found = 0;
  for (std::size_t i = 0; i < bytes.size() / sizeof(Bits); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + (i * sizeof bits), sizeof bits);
    found |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return found == 0;
}

}  // namespace

HostTensor widen(const StoredTensor& stored) {
  if (stored.dtype == "F16") return widened<from_f16>(stored);
  if (stored.dtype == "BF16") return widened<from_bf16>(stored);
  return {{DType::f32, stored.shape}, stored.bytes};
}

std::uint16_t f16_bits(float value) {
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (!(magnitude < 65520)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The last bit of a float near a half is worth 2^-24, as is that of a subnormal f16, so the sum does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff);
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112 << 23);
  return sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13);
}

std::uint16_t bf16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

bool is_all_finite(std::string_view dtype, std::span<const std::byte> bytes) {
  if (dtype == "F32") return none_has_all<std::uint32_t>(0x7f800000, bytes);
  return none_has_all<std::uint16_t>(dtype == "F16" ? 0x7c00 : 0x7f80, bytes);
}

}  // namespace troupe::detail
