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

/// Our dtypes as files spell them. Tensors are stored in this order, widest first, so that each is aligned.
constexpr std::pair<DType, std::string_view> stored_dtypes[] = {
    {DType::f32, "F32"}, {DType::i32, "I32"}, {DType::bf16, "BF16"}, {DType::u8, "U8"}, {DType::boolean, "BOOL"}};

/// The key of the metadata that describes a file's quantized tensors.
constexpr std::string_view quantization_key = "troupe.quantization";

/// What comes before the bytes of these tensors, if those follow in this order. `quantization` is the value of that
/// key, unless it is empty.
std::string safetensors_header(std::span<const StoredTensor> tensors, const std::string& quantization = {});

/// Where a tensor lies in a file.
struct TensorPlace {
  std::string name;
  std::string dtype;
  Shape shape;
  std::int64_t offset = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
};

struct FileLayout {
  std::string header;                ///< All that comes before the first tensor.
  std::vector<TensorPlace> tensors;  ///< In the order of the file.
  std::int64_t bytes = 0;
};

/// That of the file which `safetensors::encode` makes of such tensors.
FileLayout lay_out_file(const std::map<std::string, TensorType>& tensors);

/// The same for any dtypes. It sets the offsets and the bytes.
FileLayout lay_out_tensors(std::vector<TensorPlace> tensors);

/// The bytes of such a tensor; 0 if the dtype is unknown.
std::int64_t stored_size(std::string_view dtype, const Shape& shape);

// These three throw an InputError that begins with `origin`.

/// The size of a file's header, with the eight bytes that give it.
std::int64_t header_bytes(std::span<const std::byte> first_eight, std::string_view origin);

/// The tensors in the order of the file. They follow the header and one another without a gap.
std::vector<TensorPlace> read_file_layout(std::span<const std::byte> header, std::string_view origin);

TensorType type_of(const TensorPlace& tensor, std::string_view origin);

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

inline bool is_model_name(const std::filesystem::path& name) {
  return name == weights_name || name == shard_index_name;
}

/// Whether it names a file of the same folder.
bool is_plain_name(std::string_view name);

/// For each tensor the name of the file that holds it, which lies beside the index.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index);

}  // namespace troupe::detail
