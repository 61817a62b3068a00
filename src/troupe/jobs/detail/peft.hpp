#pragma once

// LoRA adapters as Hugging Face's PEFT saves them: a folder with the two files below.

#include "troupe/core/config.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

constexpr std::string_view peft_config_name = "adapter_config.json";
constexpr std::string_view peft_weights_name = "adapter_model.safetensors";

/// What PEFT puts before the name that a tensor has in the model.
constexpr std::string_view peft_prefix = "base_model.model.";

/// The `base_model_name_or_path` of the adapter in a folder.
std::string peft_base(const std::filesystem::path& folder);

/// Makes the adapter's settings the defaults of the section `lora`, and returns its tensors by their names in the
/// model. One that we would not compute alike is refused.
SavedTensors adopt_peft_adapter(const Config& config, const nn::Module& model, const std::filesystem::path& folder);

struct PeftAdapter {
  std::string config;                ///< The text of its file.
  std::vector<std::string> tensors;  ///< The model's names for those in its weights.
};

/// Of a job's model. Throws an InputError if PEFT could not give the same results.
PeftAdapter peft_adapter_of(const Config& config, const nn::Module& model);

}  // namespace troupe::detail
