#include "troupe/store/detail/header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "troupe/core/detail/encoding.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

using Bytes = std::span<const std::byte>;

static_assert(std::endian::native == std::endian::little, "the format is little-endian, and bytes are copied as is");

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
constexpr std::uint64_t largest_header = 16 << 20;  // Room for some 100,000 tensors.
constexpr std::string_view metadata_key = "__metadata__";

/// The bytes of one element, or 0 if the dtype is unknown.
std::int64_t width_of(std::string_view dtype) {
  constexpr std::pair<std::string_view, int> widths[] = {
      {"F64", 8}, {"I64", 8}, {"U64", 8}, {"F32", 4}, {"I32", 4},  {"U32", 4},     {"F16", 2},    {"BF16", 2},
      {"I16", 2}, {"U16", 2}, {"I8", 1},  {"U8", 1},  {"BOOL", 1}, {"F8_E4M3", 1}, {"F8_E5M2", 1}};
  for (const auto& [name, width] : widths) {
    if (name == dtype) return width;
  }
  return 0;
}

struct Entry {
  StoredTensor tensor;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

Entry read_entry(const std::string& name, const Json& description) try {
  const Json& dtype = member(description, "dtype");
  if (!dtype.is_string()) throw InputError("\"dtype\" is missing or not a string");
  StoredTensor tensor{name, dtype.get<std::string>(), read_counts(description, "shape")};
  const auto offsets = read_counts(description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] < offsets[0]) throw InputError("its offsets are not a beginning and an end");
  const std::int64_t width = width_of(tensor.dtype);
  if (const std::int64_t size = element_count(tensor.shape) * width; width > 0 && offsets[1] - offsets[0] != size) {
    throw InputError(
        fmt::format("its offsets do not span the {} bytes of {}{}", size, tensor.dtype, to_string(tensor.shape)));
  }
  return {std::move(tensor), static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
} catch (const InputError& error) {
  throw InputError(fmt::format("tensor {:.200?}: {}", name, error.what()));
}

/// Takes the header off `bytes`.
std::vector<Entry> read_entries(Bytes& bytes, std::optional<std::string>& quantization) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (all.starts_with("version https://git-lfs")) {
    throw InputError("is a Git LFS pointer, not the weights themselves; fetch them with `git lfs pull`");
  }
  if (all.size() <= length_bytes) throw InputError("is cut off: it ends before its header");
  if (all[length_bytes] != '{') {
    throw InputError(all.starts_with("PK\3\4") ? "is a zip archive, as torch.save writes, and not a safetensors file"
                                               : "is not a safetensors file");
  }
  std::uint64_t length = 0;
  std::memcpy(&length, all.data(), length_bytes);
  if (length > largest_header) {
    throw InputError(fmt::format("claims a header of {} bytes, and the limit is {}", length, largest_header));
  }
  if (length > all.size() - length_bytes) throw InputError("is cut off: it ends within its header");
  const Json header = parse_json(all.substr(length_bytes, length), "is damaged: header");
  bytes = bytes.subspan(length_bytes + length);
  if (const Json& text = member(member(header, metadata_key), quantization_key); text.is_string()) {
    quantization = text.get<std::string>();
  }
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.get_ref<const Json::object_t&>()) {
    if (name != metadata_key) entries.push_back(read_entry(name, description));
  }
  return entries;
}

/// The tensors must follow one another. Returns where the last one ends.
std::uint64_t sort_and_check_order(std::vector<Entry>& entries) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      throw InputError(fmt::format("tensor {:.200?} begins at byte {} of the data, but the one before it ends at {}",
                                   entry.tensor.name, entry.begin, covered));
    }
    covered = entry.end;
  }
  return covered;
}

/// The tensors must cover the data once, which also bounds what is allocated by the size of the file.
void check_cover(std::vector<Entry>& entries, std::size_t size) {
  const std::uint64_t covered = sort_and_check_order(entries);
  if (covered > size) throw InputError(fmt::format("is cut off: it has {} of {} bytes of data", size, covered));
  if (covered < size) throw InputError(fmt::format("has {} bytes after its last tensor", size - covered));
}

std::string header_of(std::span<const TensorPlace> tensors, const std::string& quantization) {
  // Hugging Face's loaders look for this mark of PyTorch's layouts.
  std::string header = std::string(length_bytes, '\0') + R"({"__metadata__":{"format":"pt")";
  if (!quantization.empty()) header += fmt::format(R"(,"{}":{})", quantization_key, Json(quantization).dump());
  header += '}';
  std::int64_t offset = 0;
  for (const auto& [name, dtype, shape, unset, bytes] : tensors) {
    if (name == metadata_key || !is_utf8(name)) {
      throw InputError(fmt::format("a tensor in a safetensors file cannot be named {:?}", name));
    }
    header += fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", Json(name).dump(), dtype,
                          fmt::join(shape, ","), offset, offset + bytes);
    offset += bytes;
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = header.size() - length_bytes;
  if (length > largest_header) throw InputError(fmt::format("{} tensors are too many for one file", tensors.size()));
  std::memcpy(header.data(), &length, length_bytes);
  return header;
}

}  // namespace

std::vector<std::int64_t> read_counts(const Json& description, std::string_view field) {
  const Json& list = member(description, field);
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item.get<std::int64_t>() >= 0; };
  if (!list.is_array() || list.size() > 64 || !std::all_of(list.begin(), list.end(), is_count)) {
    throw InputError(fmt::format("\"{}\" is missing or not a short list of whole numbers", field));
  }
  return list.get<std::vector<std::int64_t>>();
}

std::string safetensors_header(std::span<const StoredTensor> tensors, const std::string& quantization) {
  std::vector<TensorPlace> places;
  for (const auto& [name, dtype, shape, bytes] : tensors) places.push_back({name, dtype, shape, 0, std::ssize(bytes)});
  return header_of(places, quantization);
}

FileLayout lay_out_file(const std::map<std::string, TensorType>& tensors) {
  std::vector<TensorPlace> places;
  for (const auto& [dtype, spelt] : stored_dtypes) {
    for (const auto& [name, type] : tensors) {
      if (type.dtype == dtype) places.push_back({name, std::string(spelt), type.shape});
    }
  }
  return lay_out_tensors(std::move(places));
}

FileLayout lay_out_tensors(std::vector<TensorPlace> tensors) {
  std::ranges::sort(tensors, {}, [](const TensorPlace& tensor) {
    const auto* const ours = std::ranges::find(stored_dtypes, tensor.dtype, [](const auto& d) { return d.second; });
    return std::tuple(-width_of(tensor.dtype), ours, std::string_view(tensor.name));
  });
  for (TensorPlace& tensor : tensors) tensor.bytes = stored_size(tensor.dtype, tensor.shape);
  std::string header = header_of(tensors, {});
  std::int64_t end = std::ssize(header);
  for (TensorPlace& tensor : tensors) tensor.offset = std::exchange(end, end + tensor.bytes);
  return {std::move(header), std::move(tensors), end};
}

std::int64_t stored_size(std::string_view dtype, const Shape& shape) { return element_count(shape) * width_of(dtype); }

std::int64_t header_bytes(Bytes first_eight, std::string_view origin) {
  if (first_eight.size() < length_bytes)
    throw InputError(fmt::format("{}: is cut off: it ends before its header", origin));
  std::uint64_t length = 0;
  std::memcpy(&length, first_eight.data(), length_bytes);
  if (length > largest_header) {
    throw InputError(
        fmt::format("{}: claims a header of {} bytes, and the limit is {}", origin, length, largest_header));
  }
  return static_cast<std::int64_t>(length_bytes + length);
}

std::vector<TensorPlace> read_file_layout(Bytes header, std::string_view origin) try {
  Bytes rest = header;
  std::optional<std::string> quantization;
  std::vector<Entry> entries = read_entries(rest, quantization);
  const std::int64_t start = std::ssize(header) - std::ssize(rest);
  if (sort_and_check_order(entries) > std::uint64_t{1} << 62) throw InputError("claims more data than a file can hold");
  std::vector<TensorPlace> places;
  places.reserve(entries.size());
  for (auto& [tensor, begin, end] : entries) {
    places.push_back({std::move(tensor.name), std::move(tensor.dtype), std::move(tensor.shape),
                      start + static_cast<std::int64_t>(begin), static_cast<std::int64_t>(end - begin)});
  }
  return places;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", origin, error.what()));
}

TensorType type_of(const TensorPlace& tensor, std::string_view origin) {
  for (const auto& [dtype, spelt] : stored_dtypes) {
    if (tensor.dtype == spelt) return {dtype, tensor.shape};
  }
  throw InputError(fmt::format("{}: tensor {:.200?}: its dtype is {:.20?}, expected F32, BF16, I32, U8 or BOOL", origin,
                               tensor.name, tensor.dtype));
}

StoredFile stored_file(Bytes file, std::string_view origin) try {
  StoredFile stored;
  std::vector<Entry> entries = read_entries(file, stored.quantization);
  check_cover(entries, file.size());
  stored.tensors.reserve(entries.size());
  for (auto& [tensor, begin, end] : entries) {
    stored.tensors.emplace_back(std::move(tensor)).bytes = file.subspan(begin, end - begin);
  }
  return stored;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", origin, error.what()));
}

std::vector<StoredTensor> stored_tensors(Bytes file, std::string_view origin) {
  StoredFile stored = stored_file(file, origin);
  if (stored.quantization) {
    throw InputError(fmt::format(
        "{}: holds quantized tensors, where plain ones are expected; `troupe export` writes a quantized model in f32",
        origin));
  }
  return std::move(stored.tensors);
}

bool is_plain_name(std::string_view name) {
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == '/' || letter == '\\'; };
  return !name.empty() && name != "." && name != ".." && std::ranges::none_of(name, is_odd);
}

std::map<std::string, std::string> read_shard_index(const std::filesystem::path& index) {
  const Json json = read_json(index, largest_header);
  const Json& map = member(json, "weight_map");
  if (!map.is_object()) throw InputError(fmt::format("{}: has no \"weight_map\"", index.string()));
  std::map<std::string, std::string> shards;
  for (const auto& [name, shard] : map.get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !is_plain_name(shard.get_ref<const std::string&>())) {
      throw InputError(fmt::format("{}: tensor {:.200?} is said to be in {:.200}, expected a file beside the index",
                                   index.string(), name, shard.dump()));
    }
    shards[name] = shard.get<std::string>();
  }
  return shards;
}

}  // namespace troupe::detail
