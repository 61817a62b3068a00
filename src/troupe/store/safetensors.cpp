#include "troupe/store/safetensors.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/code_format.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/huge_pages.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/detail/floats.hpp"
#include "troupe/store/detail/header.hpp"
#include "troupe/store/quantized_files.hpp"

namespace troupe::safetensors {
namespace {

using Bytes = std::span<const std::byte>;
using detail::Json;
using detail::member;
using detail::StoredTensor;

constexpr int quantization_version = 1;

std::string scales_name(const std::string& name) { return name + "_scale"; }

/// A file as pieces: its header, and then the tensors' own memory.
class Pieces {
 public:
  Pieces(const NamedTensors& tensors, const Counters& counters, const std::map<std::string, HostQuantized>& quantized) {
    for (const auto& [name, count] : counters) {
      if (tensors.contains(name)) throw InputError(fmt::format("{:?} names both a tensor and a counter", name));
      stored_.push_back({name, "I64", {}, std::as_bytes(std::span(&count, 1))});
    }
    Json described;
    for (const auto& [name, tensor] : quantized) {
      tensor.check();
      if (tensors.contains(name) || tensors.contains(scales_name(name)) || quantized.contains(scales_name(name))) {
        throw InputError(fmt::format("{:?} or {:?} would name two tensors", name, scales_name(name)));
      }
      add(scales_name(name), "F32", tensor.scales);
      described[name] = {{"scheme", name_of(tensor.type)}, {"shape", tensor.shape}};
    }
    for (const auto& [dtype, dtype_name] : detail::stored_dtypes) {
      for (const auto& [name, tensor] : tensors) {
        if (tensor.type().dtype == dtype) add(name, dtype_name, tensor);
      }
    }
    for (const auto& [name, tensor] : quantized) add(name, detail::format_of(tensor.type).stored, tensor.codes);

    // A name that is not UTF-8 is refused with the header.
    const Json quantization{{"version", quantization_version}, {"tensors", described}};
    header_ = detail::safetensors_header(
        stored_, quantized.empty() ? "" : quantization.dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  void save(const std::filesystem::path& file) const { detail::replace_file(file, all()); }

  std::vector<std::byte> joined() const {
    const std::vector<Bytes> pieces = all();
    std::size_t size = 0;
    for (const Bytes piece : pieces) size += piece.size();
    std::vector<std::byte> bytes = detail::reserve_huge_pages(size);
    for (const Bytes piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
    return bytes;
  }

 private:
  void add(const std::string& name, std::string_view dtype, const HostTensor& tensor) {
    stored_.push_back({name, std::string(dtype), tensor.type().shape, tensor.bytes()});
  }

  std::vector<Bytes> all() const {
    std::vector<Bytes> pieces{std::as_bytes(std::span(header_))};
    for (const StoredTensor& tensor : stored_) pieces.push_back(tensor.bytes);
    return pieces;
  }

  std::vector<StoredTensor> stored_;
  std::string header_;
};

HostTensor plain_tensor(const StoredTensor& tensor, std::string_view origin) {
  if (tensor.dtype == "F16")
    return detail::widen(tensor);  // No DType holds it, and a run's frozen weights may be that.
  return {detail::type_of({tensor.name, tensor.dtype, tensor.shape}, origin), tensor.bytes};
}

using StoredByName = std::map<std::string, StoredTensor>;

HostTensor take(StoredByName& stored, const std::string& name, std::string_view spelt, DType dtype) {
  const auto entry = stored.extract(name);
  if (!entry || entry.mapped().dtype != spelt) {
    throw InputError(fmt::format("{:.200?} is missing, or its dtype is not {}", name, spelt));
  }
  return {{dtype, entry.mapped().shape}, entry.mapped().bytes};
}

HostQuantized take_quantized(StoredByName& stored, const std::string& name, const Json& description) try {
  const Json& scheme = member(description, "scheme");
  HostQuantized tensor{parse_code_type(scheme.is_string() ? scheme.get<std::string>() : ""),
                       detail::read_counts(description, "shape")};
  tensor.codes = take(stored, name, detail::format_of(tensor.type).stored, DType::u8);
  tensor.scales = take(stored, scales_name(name), "F32", DType::f32);
  tensor.check();
  return tensor;
} catch (const InputError& error) {
  throw InputError(fmt::format("tensor {:.200?}: {}", name, error.what()));
}

/// Takes the codes and scales of the tensors that `quantization` describes out of `stored`.
std::map<std::string, HostQuantized> take_all_quantized(StoredByName& stored, const std::string& quantization,
                                                        std::string_view origin) try {
  const Json json = detail::parse_json(quantization, detail::quantization_key);
  if (member(json, "version") != quantization_version) {
    throw InputError(fmt::format("its quantization has version {:.20}, and this version of Troupe reads only {}",
                                 member(json, "version").dump(), quantization_version));
  }
  const Json& described = member(json, "tensors");
  if (!described.is_object()) throw InputError("its quantization lists no \"tensors\"");
  std::map<std::string, HostQuantized> tensors;
  for (const auto& [name, description] : described.get_ref<const Json::object_t&>()) {
    tensors[name] = take_quantized(stored, name, description);
  }
  return tensors;
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", origin, error.what()));
}

}  // namespace

std::vector<std::byte> encode(const NamedTensors& tensors) { return Pieces(tensors, {}, {}).joined(); }

NamedTensors decode(Bytes bytes, std::string_view origin) {
  NamedTensors tensors;
  for (const StoredTensor& tensor : detail::stored_tensors(bytes, origin)) {
    tensors.try_emplace(tensor.name, plain_tensor(tensor, origin));
  }
  return tensors;
}

void save(const NamedTensors& tensors, const std::filesystem::path& file, const Counters& counters) {
  Pieces(tensors, counters, {}).save(file);
}

NamedTensors load(const std::filesystem::path& file) {
  const detail::MappedFile mapped(file, detail::MappedFile::Access::whole);
  return decode(mapped.bytes(), file.string());
}

std::vector<std::byte> encode_quantized(const QuantizedState& state) {
  return Pieces(state.plain, {}, state.quantized).joined();
}

QuantizedState decode_quantized(Bytes bytes, std::string_view origin) {
  const detail::StoredFile file = detail::stored_file(bytes, origin);
  StoredByName stored;
  for (const StoredTensor& tensor : file.tensors) stored[tensor.name] = tensor;
  QuantizedState state;
  if (file.quantization) state.quantized = take_all_quantized(stored, *file.quantization, origin);
  for (const auto& [name, tensor] : stored) {
    state.plain.try_emplace(name, plain_tensor(tensor, origin));
  }
  return state;
}

void save_quantized(const QuantizedState& state, const std::filesystem::path& file) {
  Pieces(state.plain, {}, state.quantized).save(file);
}

QuantizedState load_quantized(const std::filesystem::path& file) {
  const detail::MappedFile mapped(file, detail::MappedFile::Access::whole);
  return decode_quantized(mapped.bytes(), file.string());
}

}  // namespace troupe::safetensors
