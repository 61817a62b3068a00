#pragma once

// A quantized tensor is a small code for each element and an f32 scale for each block of them: a value is its code
// times its scale. The scales have the tensor's rank, and cut each dimension into equal blocks. So for [4, 64], scales
// [1, 1] are one for the tensor, [4, 1] one for each row, and [4, 2] one for each 32 neighbours in a row.

#include "troupe/core/host_tensor.hpp"

namespace troupe {

/// The integers are symmetric: ±127, ±7 and ±1. The floats are PyTorch's float8_e4m3fn and float8_e5m2.
enum class CodeType : std::uint8_t { int8, int4, int2, e4m3, e5m2 };

/// "int8", "int4", "int2", "fp8-e4m3" or "fp8-e5m2"; and back, or an InputError that lists those.
std::string_view name_of(CodeType type);
CodeType parse_code_type(std::string_view name);

/// A quantized tensor in the host's memory.
struct HostQuantized {
  CodeType type = CodeType::int8;
  Shape shape;

  /// u8, with integers in two's complement. Codes of 8 bits have the tensor's shape. Smaller ones are packed into one
  /// row of bytes, in row-major order, the first in the lowest bits.
  HostTensor codes;
  HostTensor scales;

  /// Throws an InputError unless the parts fit together, and no scale is zero or negative.
  void check() const;

  bool operator==(const HostQuantized&) const = default;
};

/// Tensors by name, of which some are quantized. No name is in both.
struct QuantizedState {
  NamedTensors plain;
  std::map<std::string, HostQuantized> quantized;

  bool operator==(const QuantizedState&) const = default;
};

}  // namespace troupe
