#pragma once

#include "troupe/core/quantized.hpp"

namespace troupe::detail {

struct CodeFormat {
  std::string_view name;
  int bits;
  int mantissa;  ///< The bits of a float's fraction; 0 for an integer.
  float largest;
  std::string_view stored;  ///< The dtype of its bytes in a safetensors file.
};

/// In the order of CodeType.
inline constexpr CodeFormat code_formats[] = {{"int8", 8, 0, 127, "I8"},
                                              {"int4", 4, 0, 7, "U8"},
                                              {"int2", 2, 0, 1, "U8"},
                                              {"fp8-e4m3", 8, 3, 448, "F8_E4M3"},
                                              {"fp8-e5m2", 8, 2, 57344, "F8_E5M2"}};

constexpr const CodeFormat& format_of(CodeType type) { return code_formats[static_cast<std::size_t>(type)]; }

/// The type of the codes of a tensor of this shape.
TensorType codes_for(CodeType type, const Shape& shape);

/// Throws an InputError unless scales of this type cut the shape into equal blocks.
void expect_scales(const Shape& shape, const TensorType& scales);

/// Throws an InputError unless these are the parts of a quantized tensor.
void expect_parts(CodeType type, const Shape& shape, const TensorType& codes, const TensorType& scales);

}  // namespace troupe::detail
