#include "troupe/store/safetensors.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/room.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::safetensors {
namespace {

using Bytes = std::span<const std::byte>;
using detail::StoredTensor;

/// Tensors are stored in this order, widest first, so that each is aligned.
constexpr std::pair<DType, std::string_view> dtypes[] = {
    {DType::f32, "F32"}, {DType::i32, "I32"}, {DType::bf16, "BF16"}, {DType::u8, "U8"}, {DType::boolean, "BOOL"}};

/// A file as pieces: its header, which is put into `header`, and then the tensors' own memory.
std::vector<Bytes> lay_out(const NamedTensors& tensors, const Counters& counters, std::string& header) {
  std::vector<StoredTensor> stored;
  for (const auto& [name, count] : counters) {
    if (tensors.contains(name)) throw InputError(fmt::format("{:?} names both a tensor and a counter", name));
    stored.push_back({name, "I64", {}, std::as_bytes(std::span(&count, 1))});
  }
  for (const auto& [dtype, dtype_name] : dtypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.type().dtype != dtype) continue;
      stored.push_back({name, std::string(dtype_name), tensor.type().shape, tensor.bytes()});
    }
  }
  header = detail::safetensors_header(stored);
  std::vector<Bytes> pieces{std::as_bytes(std::span(header))};
  for (const StoredTensor& tensor : stored) pieces.push_back(tensor.bytes);
  return pieces;
}

DType dtype_in(std::string_view origin, const StoredTensor& tensor) {
  for (const auto& [dtype, name] : dtypes) {
    if (tensor.dtype == name) return dtype;
  }
  throw InputError(fmt::format("{}: tensor {:.200?}: its dtype is {:.20?}, expected F32, BF16, I32, U8 or BOOL", origin,
                               tensor.name, tensor.dtype));
}

}  // namespace

std::vector<std::byte> encode(const NamedTensors& tensors) {
  std::string header;
  const std::vector<Bytes> pieces = lay_out(tensors, {}, header);
  std::size_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  std::vector<std::byte> bytes = detail::room_for(size);
  for (const Bytes piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

NamedTensors decode(Bytes bytes, std::string_view origin) {
  NamedTensors tensors;
  for (const StoredTensor& tensor : detail::stored_tensors(bytes, origin)) {
    tensors.try_emplace(tensor.name, TensorType{dtype_in(origin, tensor), tensor.shape}, tensor.bytes);
  }
  return tensors;
}

void save(const NamedTensors& tensors, const std::filesystem::path& file, const Counters& counters) {
  std::string header;
  detail::replace_file(file, lay_out(tensors, counters, header));
}

NamedTensors load(const std::filesystem::path& file) {
  const detail::MappedFile mapped(file, detail::MappedFile::Access::whole);
  return decode(mapped.bytes(), file.string());
}

}  // namespace troupe::safetensors
