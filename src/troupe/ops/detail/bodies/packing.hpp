#pragma once

// Between a matrix and its packed form: each value is the number of one of 2^bits ascending levels in [-1, 1], and each
// block of neighbours has an f32 scale.

#include <cmath>
#include <cstring>
#include <type_traits>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

constexpr Index packed_block = 64;

/// For each block: f32 values and the levels give the codes and the scales. Of two codes in a byte, the first is the
/// low one.
struct Pack {
  int bits;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index block) const {
    const float* const values = at.input<float>(0) + (block * packed_block);
    float scale = 0;
    for (Index i = 0; i < packed_block; ++i) scale = fmaxf(scale, fabsf(values[i]));
    at.output<float>(1)[block] = scale;
    std::uint8_t* codes = at.output<std::uint8_t>(0) + (block * packed_block * bits / 8);
    for (Index i = 0; i < packed_block;) {
      unsigned byte = 0;
      for (int shift = 0; shift < 8; shift += bits, ++i)
        byte |= nearest(at.input<float>(1), scale > 0 ? values[i] / scale : 0) << shift;
      *codes++ = static_cast<std::uint8_t>(byte);
    }
  }

  TROUPE_PORTABLE unsigned nearest(const float* levels, float value) const {
    unsigned code = 0;
    for (unsigned step = 1U << (bits - 1); step > 0; step /= 2)
      code += 2 * value > levels[code + step - 1] + levels[code + step] ? step : 0;
    return code;
  }
};

/// For each `run` of neighbours: the codes, the scales and the levels give the values, as floats or as the bits of
/// bf16.
template <int Bits, class T>
struct Unpack {
  static constexpr Index run = 8;

  /// So that a GPU writes it at once.
  struct alignas(16) Run {
    T values[run];
  };

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index k) const {
    using Codes = std::conditional_t<Bits == 4, std::uint32_t, std::uint64_t>;
    const Codes codes = at.input<Codes>(0)[k];
    const float scale = at.input<float>(1)[k / (packed_block / run)];
    Run result{};
    for (int n = 0; n < run; ++n)
      result.values[n] = rounded(at.input<float>(2)[(codes >> (n * Bits)) & ((1U << Bits) - 1)] * scale);
    at.output<Run>()[k] = result;
  }

  TROUPE_PORTABLE static T rounded(float value) {
    if constexpr (std::is_same_v<T, float>) {
      return value;
    } else {
      std::uint32_t raw = 0;
      memcpy(&raw, &value, sizeof raw);
      return static_cast<T>((raw + 0x7fff + ((raw >> 16) & 1)) >> 16);
    }
  }
};

}  // namespace troupe::detail
