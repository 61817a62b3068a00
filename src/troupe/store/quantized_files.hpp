#pragma once

// Safetensors files with quantized tensors. docs/quantization.md has the format.

#include "troupe/core/quantized.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::safetensors {

/// As `encode` and `save`. The scales of a tensor take its name with "_scale" behind it, which no other may have.
std::vector<std::byte> encode_quantized(const QuantizedState& state);
void save_quantized(const QuantizedState& state, const std::filesystem::path& file);

/// As `decode` and `load`. They also read a file that has no quantized tensor.
QuantizedState decode_quantized(std::span<const std::byte> bytes, std::string_view origin);
QuantizedState load_quantized(const std::filesystem::path& file);

}  // namespace troupe::safetensors
