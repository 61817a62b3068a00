#pragma once

// The two ends of a product of floats with an int8 weight.
//
// A few inputs of a language model's layers are hundreds of times as large as the others, which 8 bits would round to
// zero. So each row is rounded to 14 bits, and multiplied as two digits of 7. With an offset those are not negative,
// which no CPU's product saturates on; one more row, of zeros, says what to take off again.

#include <cfloat>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// The layout [2 * (rows + 1), width] of the digits and of their sums: the high ones, and then the low ones.
struct Digits {
  static constexpr int bits = 7;
  static constexpr int base = 1 << bits;
  static constexpr int zero = base * base / 2;
  static constexpr bool in_lanes = true;

  Index rows;
  Index width;

  constexpr Index high(Index row, Index i) const { return (row * width) + i; }
  constexpr Index low(Index row, Index i) const { return high(rows + 1 + row, i); }

  /// What 1 stands for in a row with this largest magnitude.
  static constexpr float step(float largest) { return (largest * (1.F / (zero - 1))) + FLT_MIN; }
};

/// From x[rows, width] and the largest magnitude of each row. One that is not finite gets the digits of zeros.
struct ToDigits : Digits {
  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index row, Index i) const {
    const Index from = row < rows ? row : 0;
    const float steps = at.input<float>(0)[high(from, i)] / step(at.input<float>(1)[from]) * (row < rows ? 1.F : 0.F);
    const float shifted = steps + (zero + 0.5F);
    const auto whole = static_cast<int>(shifted > 0 ? shifted : zero);
    at.output<std::uint8_t>()[high(row, i)] = static_cast<std::uint8_t>(whole >> bits);
    at.output<std::uint8_t>()[low(row, i)] = static_cast<std::uint8_t>(whole & (base - 1));
  }
};

/// From the sums of the digits' products, the same magnitudes, and perhaps a scale for each column.
template <bool Scaled>
struct FromDigits : Digits {
  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index row, Index i) const {
    const auto* const sums = at.input<std::int32_t>(0);
    const float whole =
        (static_cast<float>(sums[high(row, i)] - sums[high(rows, i)]) * base) + static_cast<float>(sums[low(row, i)]);
    at.output<float>()[high(row, i)] = whole * (Scaled ? at.input<float>(2)[i] : 1) * step(at.input<float>(1)[row]);
  }
};

}  // namespace troupe::detail
