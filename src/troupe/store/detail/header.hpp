#pragma once

// The JSON in a safetensors file, and in the index of a sharded model.

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "troupe/core/shape.hpp"

namespace troupe::detail {

/// A tensor as a safetensors file holds it. Its bytes may have any alignment.
struct StoredTensor {
  std::string name;
  std::string dtype;  ///< As the file spells it, such as "F16".
  Shape shape;
  std::span<const std::byte> bytes;
};

/// A member of a tensor's description that is a short list of whole numbers, or else an InputError.
std::vector<std::int64_t> read_counts(const nlohmann::json& description, std::string_view field);

/// The key of the metadata that describes a file's quantized tensors.
constexpr std::string_view quantization_key = "troupe.quantization";

/// What comes before the bytes of these tensors, if those follow in this order. `quantization` is the value of that
/// key, unless it is empty.
std::string safetensors_header(std::span<const StoredTensor> tensors, const std::string& quantization = {});

struct StoredFile {
  std::vector<StoredTensor> tensors;
  std::optional<std::string> quantization;
};

/// Looks only at the header of `file`. Throws an InputError that begins with `origin` unless the tensors cover the rest
/// exactly once. The bytes fit the shape, unless the dtype is unknown.
StoredFile stored_file(std::span<const std::byte> file, std::string_view origin);

/// Its tensors. A file with quantized ones is refused.
std::vector<StoredTensor> stored_tensors(std::span<const std::byte> file, std::string_view origin);

constexpr std::string_view weights_name = "model.safetensors";
constexpr std::string_view shard_index_name = "model.safetensors.index.json";

/// For each tensor the name of the file that holds it, which lies beside the index.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index);

}  // namespace troupe::detail
