#pragma once

#include <span>

#include "troupe/core/config.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

/// What adapting has to know of a model and its job.
struct LoraContext {
  std::string blocks;       ///< The name above the matrices that are adapted unless the job says otherwise, if any.
  bool transposed = false;  ///< Its matrices are [in, out].
  std::span<const std::string> fresh;      ///< Patterns for what is drawn anew, and so is trained.
  bool reads_files = true;                 ///< False if only the model's form is needed.
  std::function<void(SavedTensors&)> fit;  ///< If set, it turns the tensors of an adapter's file into the job's.
};

/// Does what the section `lora` and the key `model.quantize` say.
void adapt(const Config& config, const nn::Module& model, const LoraContext& context);

}  // namespace troupe::detail
