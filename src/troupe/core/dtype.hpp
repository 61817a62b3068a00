#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace troupe {

/// The type of a tensor's elements, in order of promotion: mixing two gives the later one.
enum class DType : std::uint8_t { boolean, u8, i32, bf16, f32 };

constexpr std::size_t size_of(DType dtype) { return dtype <= DType::u8 ? 1 : dtype == DType::bf16 ? 2 : 4; }

constexpr bool is_floating(DType dtype) { return dtype >= DType::bf16; }

constexpr std::string_view name_of(DType dtype) {
  constexpr std::string_view names[] = {"bool", "u8", "i32", "bf16", "f32"};
  return names[static_cast<std::size_t>(dtype)];
}

/// The C++ types that hold one element on the host.
template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, std::int32_t> || std::is_same_v<T, std::uint8_t>;

template <Element T>
constexpr DType dtype_of = std::is_same_v<T, float> ? DType::f32
                           : sizeof(T) == 4         ? DType::i32
                                                    : DType::u8;

}  // namespace troupe
