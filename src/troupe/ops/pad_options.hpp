#pragma once

#include <cstdint>

namespace troupe {

/// `reflect` mirrors about the outermost element, and `symmetric` repeats that too.
enum class PadMode : std::uint8_t { constant, reflect, replicate, circular, symmetric };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;  ///< For `constant`.
};

}  // namespace troupe
