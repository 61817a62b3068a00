#include "troupe/store/weights.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/store/detail/floats.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::safetensors {
namespace {

namespace fs = std::filesystem;
using detail::StoredTensor;

/// One open file.
struct Shard {
  explicit Shard(const fs::path& file) : mapped(file, detail::MappedFile::Access::whole) {
    for (const StoredTensor& tensor : detail::stored_tensors(mapped.bytes(), file.string())) {
      tensors[tensor.name] = tensor;
    }
  }

  detail::MappedFile mapped;
  std::map<std::string, StoredTensor> tensors;
};

/// The one file of weights, or the index of several.
fs::path find_weights(const fs::path& path) {
  std::error_code reported_by_opening;
  if (!fs::is_directory(path, reported_by_opening)) return path;
  const auto holds = [&](std::string_view name) {
    return fs::symlink_status(path / name, reported_by_opening).type() != fs::file_type::not_found;
  };
  for (const std::string_view name : {detail::weights_name, detail::shard_index_name}) {
    if (holds(name)) return path / name;
  }
  if (holds("pytorch_model.bin") || holds("pytorch_model.bin.index.json")) {
    throw InputError(
        fmt::format("{}: has its weights only as pytorch_model.bin, a Python pickle; load the model with transformers "
                    "and call save_pretrained, which writes safetensors",
                    path.string()));
  }
  throw InputError(
      fmt::format("{}: holds neither {} nor {}", path.string(), detail::weights_name, detail::shard_index_name));
}

}  // namespace

struct Weights::Files {
  const Shard& open(const fs::path& file) { return shards.try_emplace(file, file).first->second; }

  void list(const std::string& name, const fs::path& file) {
    const auto& stored = open(file).tensors;
    const auto found = stored.find(name);
    if (found == stored.end()) {
      throw InputError(fmt::format("{}: has no tensor {:.200?}, though the index says so", file.string(), name));
    }
    entries[name] = {found->second.dtype, found->second.shape, file};
  }

  /// The pages that `use` has touched do not stay resident, or else a model would be so in the end.
  template <class Use>
  auto with_tensor(const std::string& name, const Use& use) const {
    const auto found = entries.find(name);
    if (found == entries.end()) throw InputError(fmt::format("{}: has no tensor {:?}", origin.string(), name));
    const Shard& shard = shards.at(found->second.file);
    const StoredTensor& stored = shard.tensors.at(name);
    auto result = use(stored, found->second.file);
    shard.mapped.release(stored.bytes);
    return result;
  }

  fs::path origin;
  std::map<fs::path, Shard> shards;
  std::map<std::string, Entry> entries;
};

Weights::Weights(const fs::path& path) {
  auto files = std::make_shared<Files>();
  const fs::path& origin = files->origin = find_weights(path);
  if (origin.extension() == ".json") {
    for (const auto& [name, shard] : detail::read_shard_index(origin)) files->list(name, origin.parent_path() / shard);
  } else {
    for (const auto& [name, tensor] : files->open(origin).tensors) files->list(name, origin);
  }
  files_ = std::move(files);
}

const std::map<std::string, Weights::Entry>& Weights::tensors() const { return files_->entries; }

HostTensor Weights::read(const std::string& name) const {
  return files_->with_tensor(name, [&](const StoredTensor& stored, const fs::path& file) {
    if (stored.dtype == "F32" || stored.dtype == "F16" || stored.dtype == "BF16") return detail::widen(stored);
    throw InputError(fmt::format("{}: tensor {:.200?}: its dtype is {:.20?}, expected F32, F16 or BF16", file.string(),
                                 name, stored.dtype));
  });
}

std::vector<std::byte> Weights::bytes(const std::string& name) const {
  return files_->with_tensor(name, [](const StoredTensor& stored, const fs::path& /*file*/) {
    return std::vector(stored.bytes.begin(), stored.bytes.end());
  });
}

}  // namespace troupe::safetensors
