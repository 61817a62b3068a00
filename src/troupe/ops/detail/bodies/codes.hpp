#pragma once

// Between f32 and the packed codes of a quantized tensor, with no scale. But for the last, the bodies are called for
// each byte.

#include <cmath>
#include <cstring>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

struct Coding {
  Index count;  ///< Of the codes.
  int bits;
  int mantissa;  ///< 0 for integers.

  constexpr int bias() const { return (1 << (6 - mantissa)) - 1; }
  constexpr int dropped() const { return 23 - mantissa; }
  constexpr std::uint32_t rebias() const { return static_cast<std::uint32_t>(127 - bias()) << 23; }

  /// How many steps between subnormal codes make 1.
  constexpr float steps() const { return static_cast<float>(1 << (bias() - 1 + mantissa)); }

  /// The nearest code, or the even one of two, for a value that is within range or not finite.
  TROUPE_PORTABLE std::uint32_t code_of(float value) const {
    if (mantissa == 0) return value != value ? 0 : static_cast<std::uint32_t>(static_cast<int>(rintf(value)));
    std::uint32_t raw = 0;
    memcpy(&raw, &value, sizeof raw);
    const std::uint32_t sign = (raw >> 31) << 7;
    raw &= 0x7fffffff;
    if (raw >= 0x7f800000) return sign | (raw == 0x7f800000 && mantissa == 2 ? 0x7c : 0x7f);
    if (raw < rebias() + (1U << 23)) return sign | static_cast<std::uint32_t>(rintf(fabsf(value) * steps()));
    raw -= rebias();
    return sign | ((raw + (1U << (dropped() - 1)) - 1 + ((raw >> dropped()) & 1)) >> dropped());
  }

  TROUPE_PORTABLE float value_of(std::uint32_t code) const {
    const int half = 1 << (bits - 1);
    if (mantissa == 0) return static_cast<float>((static_cast<int>(code) ^ half) - half);
    const std::uint32_t size = code & 0x7f;
    if (size >> mantissa == 0) return (code == size ? 1.F : -1.F) * static_cast<float>(size) / steps();
    std::uint32_t raw = (size << dropped()) + rebias();
    if (size >= (mantissa == 2 ? 0x7cU : 0x7fU)) raw = size == 0x7c ? 0x7f800000 : 0x7fc00000;
    raw |= (code >> 7) << 31;
    float value = 0;
    memcpy(&value, &raw, sizeof value);
    return value;
  }

  constexpr Index first_in(Index byte) const { return byte << (bits == 8 ? 0 : bits == 4 ? 1 : 2); }
  constexpr std::uint32_t mask() const { return (1U << bits) - 1; }
};

struct Encode {
  Coding coding;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index byte) const {
    std::uint32_t packed = 0;
    for (Index shift = 0, i = coding.first_in(byte); shift < 8 && i < coding.count; shift += coding.bits, ++i) {
      packed |= (coding.code_of(at.input<float>(0)[i]) & coding.mask()) << shift;
    }
    at.output<std::uint8_t>()[byte] = static_cast<std::uint8_t>(packed);
  }
};

/// The compiler knows `Bits`, and so unrolls the loop.
template <int Bits>
struct DecodeIntegers {
  Index count;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index byte) const {
    constexpr int in_a_byte = 8 / Bits;
    constexpr Coding coding{0, Bits, 0};
    const std::uint32_t packed = at.input<std::uint8_t>(0)[byte];
    for (int n = 0; n < in_a_byte; ++n) {
      const Index i = (byte * in_a_byte) + n;
      if (n == 0 || i < count) at.output<float>()[i] = coding.value_of((packed >> (n * Bits)) & coding.mask());
    }
  }
};

struct DecodeFloats {
  Coding coding;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index byte) const {
    at.output<float>()[byte] = coding.value_of(at.input<std::uint8_t>(0)[byte]);
  }
};

/// For each `run` of neighbours: codes in e4m3 and their scale, a power of two, give bf16, which holds them exactly.
struct Dequantize {
  static constexpr Index run = 8;

  struct alignas(16) Run {
    std::uint16_t values[run];
  };

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index k) const {
    const std::uint64_t codes = at.input<std::uint64_t>(0)[k];
    Run result{};
    for (int n = 0; n < run; ++n) {
      const float value = Coding{0, 8, 3}.value_of((codes >> (8 * n)) & 0xff) * *at.input<float>(1);
      std::uint32_t raw = 0;
      memcpy(&raw, &value, sizeof raw);
      result.values[n] = raw >> 16;
    }
    at.output<Run>()[k] = result;
  }
};

}  // namespace troupe::detail
