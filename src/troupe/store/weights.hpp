#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "troupe/core/host_tensor.hpp"

namespace troupe::safetensors {

/// A model's weights as other programs save them. The files are mapped, and opening them reads only their headers.
/// Every fault is an InputError that names the file and the tensor. Copies share the files, and any thread may read.
class Weights {
 public:
  struct Entry {
    std::string dtype;  ///< As the file spells it, such as "F16" or "I64".
    Shape shape;
    std::filesystem::path file;
  };

  /// A safetensors file, an index of shards, or a folder with model.safetensors or model.safetensors.index.json.
  explicit Weights(const std::filesystem::path& path);

  /// By name, whatever their dtypes.
  const std::map<std::string, Entry>& tensors() const;

  /// As f32. The file must hold the tensor as F32, F16 or BF16.
  HostTensor read(const std::string& name) const;

  /// As the file holds it.
  std::vector<std::byte> bytes(const std::string& name) const;

 private:
  struct Files;
  std::shared_ptr<const Files> files_;
};

}  // namespace troupe::safetensors
