#include "troupe/store/safetensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <tuple>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/room.hpp"
#include "troupe/core/error.hpp"

namespace troupe::safetensors {
namespace {

using Bytes = std::span<const std::byte>;
using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian, and bytes are copied as is");

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
constexpr std::uint64_t largest_header = 16 << 20;  // Room for some 100,000 tensors.
constexpr std::string_view metadata_key = "__metadata__";

/// Tensors are stored in this order, widest first, so that each is aligned.
constexpr std::array<std::pair<DType, std::string_view>, 5> dtypes = {
    {{DType::f32, "F32"}, {DType::i32, "I32"}, {DType::bf16, "BF16"}, {DType::u8, "U8"}, {DType::boolean, "BOOL"}}};

/// A file as pieces: its header, which is put into `header`, and then the tensors' own memory.
std::vector<Bytes> lay_out(const NamedTensors& tensors, std::string& header) {
  std::vector<Bytes> pieces(1);
  // Hugging Face's loaders look for this mark of PyTorch's layouts.
  header = std::string(length_bytes, '\0') + R"({"__metadata__":{"format":"pt"})";
  std::size_t offset = 0;
  for (const auto& [dtype, dtype_name] : dtypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.type().dtype != dtype) continue;
      if (name == metadata_key || !detail::is_utf8(name)) {
        throw InputError(fmt::format("a tensor in a safetensors file cannot be named {:?}", name));
      }
      const std::size_t begin = std::exchange(offset, offset + tensor.bytes().size());
      header += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", Json(name).dump(), dtype_name,
                            Json(tensor.type().shape).dump(), begin, offset);
      pieces.push_back(tensor.bytes());
    }
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = header.size() - length_bytes;
  if (length > largest_header) throw InputError(fmt::format("{} tensors are too many for one file", tensors.size()));
  std::memcpy(header.data(), &length, length_bytes);
  pieces[0] = std::as_bytes(std::span(header));
  return pieces;
}

struct Entry {
  std::string name;
  TensorType type;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

std::vector<std::int64_t> read_counts(const Json& description, const char* field) {
  const auto found = description.find(field);
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item.get<std::int64_t>() >= 0; };
  if (found == description.end() || !found->is_array() || found->size() > 64 ||
      !std::all_of(found->begin(), found->end(), is_count)) {
    throw InputError(fmt::format("\"{}\" is missing or not a short list of whole numbers", field));
  }
  return found->get<std::vector<std::int64_t>>();
}

DType read_dtype(const Json& description) {
  const auto found = description.find("dtype");
  if (found == description.end() || !found->is_string()) throw InputError("\"dtype\" is missing or not a string");
  const auto& given = found->get_ref<const std::string&>();
  for (const auto& [dtype, name] : dtypes) {
    if (given == name) return dtype;
  }
  throw InputError(fmt::format("its dtype is {:.20?}, expected F32, BF16, I32, U8 or BOOL", given));
}

Entry read_entry(const std::string& name, const Json& description) try {
  TensorType type{read_dtype(description), read_counts(description, "shape")};
  const auto offsets = read_counts(description, "data_offsets");
  if (offsets.size() != 2 || std::cmp_not_equal(offsets[1] - offsets[0], type.bytes())) {
    throw InputError(fmt::format("its offsets do not span the {} bytes of {}", type.bytes(), to_string(type)));
  }
  return {name, std::move(type), static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
} catch (const InputError& error) {
  throw InputError(fmt::format("tensor {:.200?}: {}", name, error.what()));
}

/// Takes the header off `bytes`.
std::vector<Entry> read_header(Bytes& bytes) {
  if (bytes.size() <= length_bytes) throw InputError("is cut off: it ends before its header");
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  bytes = bytes.subspan(length_bytes);
  if (bytes[0] != std::byte{'{'}) throw InputError("is not a safetensors file");
  if (length > largest_header) {
    throw InputError(fmt::format("claims a header of {} bytes, and the limit is {}", length, largest_header));
  }
  if (length > bytes.size()) throw InputError("is cut off: it ends within its header");
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), length);
  const Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) throw InputError("is damaged: its header is not JSON");
  bytes = bytes.subspan(length);
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.get_ref<const Json::object_t&>()) {
    if (name != metadata_key) entries.push_back(read_entry(name, description));
  }
  return entries;
}

/// The tensors must cover the data once, which also bounds what is allocated by the size of the file.
void check_cover(std::vector<Entry>& entries, std::size_t size) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tuple(entry.begin, entry.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      throw InputError(fmt::format("tensor {:.200?} begins at byte {} of the data, but the one before it ends at {}",
                                   entry.name, entry.begin, covered));
    }
    covered = entry.end;
  }
  if (covered > size) throw InputError(fmt::format("is cut off: it has {} of {} bytes of data", size, covered));
  if (covered < size) throw InputError(fmt::format("has {} bytes after its last tensor", size - covered));
}

}  // namespace

std::vector<std::byte> encode(const NamedTensors& tensors) {
  std::string header;
  const std::vector<Bytes> pieces = lay_out(tensors, header);
  std::size_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  std::vector<std::byte> bytes = detail::room_for(size);
  for (const Bytes piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

NamedTensors decode(Bytes bytes, std::string_view origin) try {
  std::vector<Entry> entries = read_header(bytes);
  check_cover(entries, bytes.size());
  NamedTensors tensors;
  for (const Entry& entry : entries) {
    tensors.try_emplace(entry.name, entry.type, bytes.subspan(entry.begin, entry.end - entry.begin));
  }
  return tensors;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", origin, error.what()));
}

void save(const NamedTensors& tensors, const std::filesystem::path& file) {
  std::string header;
  detail::replace_file(file, lay_out(tensors, header));
}

NamedTensors load(const std::filesystem::path& file) {
  const detail::MappedFile mapped(file, detail::MappedFile::Access::whole);
  return decode(mapped.bytes(), file.string());
}

}  // namespace troupe::safetensors
