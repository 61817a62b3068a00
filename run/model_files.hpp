#pragma once

// A model in a folder: model.safetensors, or shards with an index, named as transformers names them.

#include <map>

#include "run/digests.hpp"
#include "troupe/store/detail/header.hpp"

namespace troupe::run {

/// The most bytes of tensors in one file, unless a single tensor is larger.
constexpr std::int64_t largest_shard = 5'000'000'000;

struct TensorSource {
  std::string dtype;  ///< As safetensors spells it.
  Shape shape;
  std::function<void(const ByteSink&)> copy;  ///< Gives all its bytes, in any number of parts.
};

using TensorSources = std::map<std::string, TensorSource>;

/// Replaces one file atomically, and holds no more in memory than a source does.
void write_tensor_file(Disk& disk, const Disk::Path& file, const TensorSources& tensors);

/// Replaces any model in the folder once all new files are on disk. Returns the SHA-256 of each, by its name.
std::map<std::string, std::string> write_model_files(Disk& disk, const Disk::Path& folder, const TensorSources& tensors,
                                                     std::int64_t shard_bytes = largest_shard);

/// Whether this is the name of model.safetensors, of a shard or of their index.
bool is_model_file(std::string name);

/// Those of the folder, in order.
std::vector<std::string> model_files(Disk& disk, const Disk::Path& folder);

/// Reads only the header. Throws an InputError unless that is whole and fits the file's size.
std::vector<detail::TensorPlace> tensors_in(Disk& disk, const Disk::Path& file);

}  // namespace troupe::run
