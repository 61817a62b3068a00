#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "troupe/core/host_tensor.hpp"

namespace troupe::safetensors {

/// The bytes of a safetensors file. They depend on nothing but the tensors.
std::vector<std::byte> encode(const NamedTensors& tensors);

/// Throws an InputError that begins with `origin` unless `bytes` are a whole and consistent file.
NamedTensors decode(std::span<const std::byte> bytes, std::string_view origin);

/// Scalars to be stored as I64, such as the `num_batches_tracked` that PyTorch's BatchNorm expects.
using Counters = std::map<std::string, std::int64_t>;

/// Replaces `file` atomically.
void save(const NamedTensors& tensors, const std::filesystem::path& file, const Counters& counters = {});

/// All tensors in their own dtypes, except that F16 becomes f32. `Weights` reads other programs' files.
NamedTensors load(const std::filesystem::path& file);

}  // namespace troupe::safetensors
