#pragma once

// The container GGUF, version 3: keys with values, a list of tensors, and their data.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "troupe/core/shape.hpp"

namespace troupe::detail::gguf {

using Value = std::variant<bool, std::uint32_t, float, std::string, std::vector<std::int32_t>, std::vector<float>,
                           std::vector<std::string>>;
using Metadata = std::map<std::string, Value>;

/// The numbers are the format's.
enum class Type : std::uint32_t { f32 = 0, f16 = 1, q8_0 = 8, bf16 = 30 };

/// So many neighbours in a row share one scale in q8_0.
constexpr std::int64_t block_length = 32;

using RowSink = std::function<void(std::span<const float>)>;

struct TensorSource {
  std::string name;
  Shape shape;  ///< Outermost first, as everywhere in Troupe.
  Type type = Type::f32;
  std::function<void(const RowSink&)> copy;  ///< Gives its rows in their order.
};

/// Replaces the file atomically. A value that its tensor's type cannot hold is an InputError.
void write_file(const std::filesystem::path& file, const Metadata& metadata, std::span<const TensorSource> tensors);

}  // namespace troupe::detail::gguf
