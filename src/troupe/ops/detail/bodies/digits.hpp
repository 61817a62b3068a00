#pragma once

// The two ends of a product of floats with an int8 weight.
//
// A few inputs of a language model's layers are hundreds of times as large as the others, which 8 bits would round to
// zero. So each row is rounded to 14 bits, and multiplied as two digits of 7. With an offset those are not negative,
// which no CPU's product saturates on; one more row, which holds the offset, says what to take off again.

#include <cfloat>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// The layout [2 * rows + 1, width] of the digits and of their sums: the high ones, the low ones, and the offset.
struct Digits {
  static constexpr int base = 128;
  static constexpr int zero = base * base / 2;

  Index rows;
  Index width;

  constexpr Index high(Index row, Index i) const { return (row * width) + i; }
  constexpr Index low(Index row, Index i) const { return ((rows + row) * width) + i; }
  constexpr Index offset(Index i) const { return (2 * rows * width) + i; }

  /// What 1 stands for in a row with this largest magnitude.
  static constexpr float step(float largest) {
    const float share = largest * (1.F / (zero - 1));
    return share < FLT_MIN ? FLT_MIN : share;
  }
};

/// From x[rows, width] and the largest magnitude of each row. One that is not finite gets the digits of zeros.
struct ToDigits {
  Digits digits;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index row, Index i) const {
    const float steps = at.input<float>(0)[digits.high(row, i)] / Digits::step(at.input<float>(1)[row]);
    const auto whole = static_cast<int>((steps == steps ? steps : 0) + (Digits::zero + 0.5F));
    at.output<std::uint8_t>()[digits.high(row, i)] = static_cast<std::uint8_t>(whole / Digits::base);
    at.output<std::uint8_t>()[digits.low(row, i)] = static_cast<std::uint8_t>(whole % Digits::base);
    if (row == 0) at.output<std::uint8_t>()[digits.offset(i)] = Digits::zero / Digits::base;
  }
};

/// From the sums of the digits' products, the same magnitudes, and a scale for each column if there are any.
struct FromDigits {
  Digits sums;
  bool scaled;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index row, Index i) const {
    const auto* const all = at.input<std::int32_t>(0);
    const float whole = (static_cast<float>(all[sums.high(row, i)] - all[sums.offset(i)]) * Digits::base) +
                        static_cast<float>(all[sums.low(row, i)]);
    const float y = whole * (scaled ? at.input<float>(2)[i] : 1) * Digits::step(at.input<float>(1)[row]);
    at.output<float>()[sums.high(row, i)] = y;
  }
};

}  // namespace troupe::detail
