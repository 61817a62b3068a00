#pragma once

#include <functional>
#include <optional>
#include <span>

#include "troupe/nn/module.hpp"
#include "troupe/store/weights.hpp"

namespace troupe::detail {

/// A tensor of a file, which is read only when it is used.
struct SavedTensor {
  std::string name;  ///< In the file.
  safetensors::Weights::Entry entry;
  std::function<HostTensor()> read;               ///< As f32.
  std::function<std::vector<std::byte>()> bytes;  ///< As the file holds them. Unset if `read` changes the values.
  std::function<std::uint64_t()> digest;          ///< Changes whenever the values do.
  bool is_frozen = false;  ///< It completes a checkpoint, from whichever file holds its run's frozen tensors.
  bool must_be_finite = true;
};

/// By the names that they are to have in a module.
using SavedTensors = std::map<std::string, SavedTensor>;

SavedTensors saved_tensors(const safetensors::Weights& weights);

/// Gives each tensor a `digest` from its name and the checksum of its file, which is taken when it is first needed.
void set_digests(SavedTensors& tensors);

/// As `nn::load_weights`, once the tensors have their names.
void load_tensors(const nn::Module& module, SavedTensors offered, std::span<const std::string> fresh,
                  std::span<const std::string> ignore);

/// Takes each LoRA adapter out, and has its matrix read with `scale` times the adapter's product added. Without a
/// scale, an adapter is an InputError.
void merge_saved_adapters(SavedTensors& tensors, std::optional<double> scale, bool transposed);

}  // namespace troupe::detail
