#include "troupe/nn/detail/saved_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/detail/spelling.hpp"
#include "troupe/core/error.hpp"
#include "troupe/hub/detail/checksum.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/store/detail/floats.hpp"

namespace troupe::detail {
namespace {

void expect_fit(const SavedTensor& tensor, const Shape& shape) {
  const auto& [dtype, its_shape, file] = tensor.entry;
  if (its_shape != shape) {
    throw InputError(fmt::format(R"({}: "{}" has the shape {}, and the model's has {})", file.string(), tensor.name,
                                 to_string(its_shape), to_string(shape)));
  }
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    throw InputError(fmt::format(R"({}: "{}" is {}, expected F32, F16 or BF16)", file.string(), tensor.name, dtype));
  }
}

void expect_finite(const SavedTensor& tensor, std::string_view dtype, std::span<const std::byte> bytes) {
  if (!tensor.must_be_finite || is_all_finite(dtype, bytes)) return;
  throw InputError(
      fmt::format(R"({}: "{}" holds a value that is not finite)", tensor.entry.file.string(), tensor.name));
}

void give_stored(Variable& variable, const SavedTensor& tensor) {
  variable.give({});
  variable.stored_digest = tensor.digest;
  variable.stored = [tensor] {
    HostTensor values = tensor.read();
    expect_finite(tensor, "F32", values.bytes());
    return values;
  };
  if (!tensor.bytes) return;
  variable.stored_dtype = tensor.entry.dtype;
  variable.stored_bytes = [tensor] {
    std::vector<std::byte> bytes = tensor.bytes();
    expect_finite(tensor, tensor.entry.dtype, bytes);
    return bytes;
  };
}

class FileDigestCache {
 public:
  std::uint64_t of(const std::filesystem::path& file) {
    const std::scoped_lock lock(mutex_);
    if (!digests_.contains(file)) digests_.emplace(file, derive(0, cached_sha256(file)));
    return digests_.at(file);
  }

 private:
  std::mutex mutex_;
  std::map<std::filesystem::path, std::uint64_t> digests_;
};

std::vector<float> transposed_values(const HostTensor& matrix) {
  const std::span<const float> values = matrix.values<float>();
  const auto rows = static_cast<std::size_t>(matrix.type().shape[0]);
  const auto columns = static_cast<std::size_t>(matrix.type().shape[1]);
  std::vector<float> result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) result[(i % columns * rows) + (i / columns)] = values[i];
  return result;
}

/// Every worker does this for itself, and all must start from the same bytes. A library's product would add in an order
/// that depends on the CPU and the threads.
HostTensor plus_product(const HostTensor& matrix, std::span<const float> left, std::span<const float> right,
                        double scale) {
  const Shape& shape = matrix.type().shape;
  const std::int64_t rank = std::ssize(left) / shape[0];
  std::vector<float> sum(matrix.values<float>().begin(), matrix.values<float>().end());
  std::vector<float> product(shape[1]);
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    std::ranges::fill(product, 0.0F);
    for (std::int64_t k = 0; k < rank; ++k) {
      const auto factor = static_cast<float>(scale * left[(row * rank) + k]);
      for (std::int64_t i = 0; i < shape[1]; ++i) product[i] += factor * right[(k * shape[1]) + i];
    }
    for (std::int64_t i = 0; i < shape[1]; ++i) sum[(row * shape[1]) + i] += product[i];
  }
  return {sum, shape};
}

}  // namespace

SavedTensors saved_tensors(const safetensors::Weights& weights) {
  SavedTensors tensors;
  for (const auto& named : weights.tensors()) {
    tensors[named.first] = {named.first, named.second, [weights, name = named.first] { return weights.read(name); },
                            [weights, name = named.first] { return weights.bytes(name); }};
  }
  set_digests(tensors);
  return tensors;
}

void set_digests(SavedTensors& tensors) {
  const auto files = std::make_shared<FileDigestCache>();
  for (auto& [unused, tensor] : tensors) {
    tensor.digest = [files, file = tensor.entry.file, name = tensor.name] { return derive(files->of(file), name); };
  }
}

void load_tensors(const nn::Module& module, SavedTensors offered, std::span<const std::string> fresh,
                  std::span<const std::string> ignore) {
  if (offered.empty()) throw InputError("the weights to load hold no tensor");
  const std::string origin = offered.begin()->second.entry.file.string();
  auto variables = ModuleAccess::variables(module);
  for (const std::string& name : select_names(fresh, names_in(variables), "load_weights")) {
    variables.erase(name);
    offered.erase(name);
  }

  for (const auto& [name, variable] : variables) {
    if (!offered.contains(name)) {
      const std::vector<std::string> names = names_in(offered);
      const std::string example = nearest_name(name, names).value_or(names.empty() ? "" : names.back());
      throw InputError(fmt::format(R"({}: lacks "{}"; it has names such as "{}")", origin, name, example));
    }
    expect_fit(offered.at(name), variable->shape);
  }
  for (const auto& [name, tensor] : offered) {
    const bool is_counter = name.ends_with(".num_batches_tracked");  // Our BatchNorm keeps none.
    if (variables.contains(name) || is_counter || matches(ignore, name)) continue;
    throw InputError(fmt::format(R"({}: holds "{}", which the model lacks; {})", tensor.entry.file.string(), name,
                                 name.find("lora_A.") != std::string::npos
                                     ? "add the adapters to the model before it is loaded"
                                     : "ignore it by name if that is meant"));
  }

  for (const auto& [name, variable] : variables) give_stored(*variable, offered.at(name));
}

void merge_saved_adapters(SavedTensors& tensors, std::optional<double> scale, bool transposed) {
  for (const std::string& name : names_in(tensors)) {
    const auto a = tensors.find(adapter_name(name, 'A'));
    const auto b = tensors.find(adapter_name(name, 'B'));
    if (a == tensors.end() || b == tensors.end() || tensors.at(name).entry.shape.size() != 2) continue;
    SavedTensor& matrix = tensors.at(name);
    if (!scale) {
      throw InputError(
          fmt::format("{}: holds LoRA adapters, and only their run's job.toml says how they are scaled; start from the "
                      "run folder, or from its export",
                      matrix.entry.file.string()));
    }
    const Shape& shape = matrix.entry.shape;
    const std::int64_t rank = a->second.entry.shape.empty() ? 0 : a->second.entry.shape[0];
    expect_fit(a->second, {rank, shape[transposed ? 0 : 1]});
    expect_fit(b->second, {shape[transposed ? 1 : 0], rank});
    matrix.read = [plain = matrix.read, read_a = a->second.read, read_b = b->second.read, by = *scale, transposed] {
      return transposed ? plus_product(plain(), transposed_values(read_a()), transposed_values(read_b()), by)
                        : plus_product(plain(), read_b().values<float>(), read_a().values<float>(), by);
    };
    matrix.bytes = {};
    matrix.digest = [plain = matrix.digest, of_a = a->second.digest, of_b = b->second.digest, by = *scale] {
      return derive(derive(derive(plain(), of_a()), of_b()), std::bit_cast<std::uint64_t>(by));
    };
    tensors.erase(a);
    tensors.erase(b);
  }
}

}  // namespace troupe::detail
