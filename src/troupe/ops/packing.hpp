#pragma once

#include <cstdint>

namespace troupe {

/// How a frozen matrix is kept in little memory. Each 64 neighbours share an f32 scale, their largest magnitude.
enum class Packing : std::uint8_t {
  nf4,   ///< 4 bits, for the quantiles of a normal distribution (Dettmers et al., 2023).
  int8,  ///< 8 bits, for even steps.
  fp8,   ///< 8 bits, for the values of E4M3.
};

}  // namespace troupe
