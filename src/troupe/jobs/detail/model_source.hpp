#pragma once

#include <filesystem>
#include <optional>

#include "troupe/core/config.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

/// False also where that cannot be told.
bool is_there(const std::filesystem::path& path);

/// Where the weights of a `model.from` lie, and where that which describes them.
struct ModelSource {
  std::filesystem::path weights;  ///< A file, or the folder that holds them.
  std::filesystem::path folder;  ///< Has the config.json or the run's job, and any preparation. Empty for bare weights.
  std::optional<Config> job;     ///< That of the run which has made the weights.

  /// From a published or exported folder, a run folder, a checkpoint, a quantized folder, or the weights in any of
  /// them. A run that has not finished stands for its newest checkpoint.
  static ModelSource at(const std::filesystem::path& path);

  /// Empty if there is no such file in `folder`.
  std::filesystem::path find(std::string_view name) const;

  /// Quantized ones are read as f32.
  SavedTensors tensors() const;

  /// Of all bytes of the tensors' files. Throws an InputError if those are not what their run has saved.
  std::string fingerprint(const SavedTensors& saved) const;

  /// By how much the run has scaled the products of its LoRA adapters.
  std::optional<double> adapter_scale() const;
};

}  // namespace troupe::detail
