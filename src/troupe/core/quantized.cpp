#include "troupe/core/quantized.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/code_format.hpp"
#include "troupe/core/error.hpp"

namespace troupe {
namespace detail {

TensorType codes_for(CodeType type, const Shape& shape) {
  const std::int64_t count = element_count(shape);
  const int in_a_byte = 8 / format_of(type).bits;
  return {DType::u8, in_a_byte == 1 ? shape : Shape{(count + in_a_byte - 1) / in_a_byte}};
}

void expect_scales(const Shape& shape, const TensorType& scales) {
  const auto divides = [](std::int64_t count, std::int64_t size) {
    return size == 0 ? count <= 1 : count > 0 && size % count == 0;
  };
  if (scales.dtype == DType::f32 && std::ranges::equal(scales.shape, shape, divides)) return;
  throw InputError(fmt::format(
      "a quantized tensor {} takes f32 scales of its rank that cut each dimension into equal blocks, got {}",
      to_string(shape), to_string(scales)));
}

void expect_parts(CodeType type, const Shape& shape, const TensorType& codes, const TensorType& scales) {
  if (const TensorType expected = codes_for(type, shape); codes != expected) {
    throw InputError(fmt::format("a quantized tensor {}{} takes codes {}, got {}", name_of(type), to_string(shape),
                                 to_string(expected), to_string(codes)));
  }
  expect_scales(shape, scales);
}

}  // namespace detail

std::string_view name_of(CodeType type) { return detail::format_of(type).name; }

CodeType parse_code_type(std::string_view name) {
  std::string names;
  for (const detail::CodeFormat& format : detail::code_formats) {
    if (format.name == name) return static_cast<CodeType>(&format - detail::code_formats);
    names.append(names.empty() ? "" : ", ").append(format.name);
  }
  throw InputError(fmt::format("the scheme is {:.40?}, expected one of {}", name, names));
}

void HostQuantized::check() const {
  detail::expect_parts(type, shape, codes.type(), scales.type());
  for (const float scale : scales.values<float>()) {
    if (scale <= 0) throw InputError(fmt::format("a quantized tensor takes positive scales, got {}", scale));
  }
}

}  // namespace troupe
