#pragma once

// Models from the Hugging Face hub, through the cache that its own libraries keep.

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace troupe::detail {

struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;
  std::string token;
  bool offline = false;
  std::chrono::seconds silence{30};                       ///< How long the server may send nothing.
  std::chrono::milliseconds pause{1000};                  ///< Before the second try; it doubles with each.
  std::function<void(const std::string&)> announce = {};  ///< Is told of each large download as it begins.

  /// From the variables that Hugging Face's libraries read. It announces on the standard error.
  static HubSettings from_environment();
};

/// Whether this has the form owner/name or owner/name@revision.
bool is_hub_name(std::string_view name);

/// The folder in the cache with a model's config.json and safetensors, and what it has of a tokenizer and of
/// preprocessor and generation configs. What is missing is downloaded; a revision in the cache is never updated.
///
/// A model that does not exist, is not ours to read or is not cached when offline is an InputError.
std::filesystem::path resolve_hub_model(std::string_view name,
                                        const HubSettings& settings = HubSettings::from_environment());

}  // namespace troupe::detail
