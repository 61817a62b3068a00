#pragma once

// Models from the Hugging Face hub, through the cache that its own libraries keep.

#include <array>
#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace troupe::detail {

/// The files that a model may have beside its weights: those of the model itself, and those of its tokenizer.
inline constexpr std::array<std::string_view, 3> model_settings_files{"config.json", "generation_config.json",
                                                                      "preprocessor_config.json"};
inline constexpr std::array<std::string_view, 9> tokenizer_files{
    "added_tokens.json",     "special_tokens_map.json", "vocab.json",          "merges.txt",    "vocab.txt",
    "tokenizer_config.json", "chat_template.json",      "chat_template.jinja", "tokenizer.json"};

struct HubSettings {
  std::filesystem::path cache;
  std::string endpoint;
  std::string token;
  bool offline = false;
  std::chrono::seconds silence{30};                       ///< How long the server may send nothing.
  std::chrono::milliseconds pause{1000};                  ///< Before the second try; it doubles with each.
  std::function<void(const std::string&)> announce = {};  ///< Is told of each large download, and of each long wait.
  std::function<void(std::chrono::milliseconds)> sleep = [](auto time) { std::this_thread::sleep_for(time); };

  /// From the variables that Hugging Face's libraries read. It announces on the standard error.
  static HubSettings from_environment();
};

/// Whether this has the form owner/name or owner/name@revision.
bool is_hub_name(std::string_view name);

/// The folder in the cache with a model's config.json and safetensors, and what it has of the files above. What is
/// missing is downloaded; a revision in the cache is never updated.
///
/// `inspect` is called with that folder before any weights are downloaded. What it throws passes unchanged. A model
/// that does not exist, is not ours to read or is not cached when offline is an InputError.
std::filesystem::path resolve_hub_model(std::string_view name,
                                        const HubSettings& settings = HubSettings::from_environment(),
                                        const std::function<void(const std::filesystem::path&)>& inspect = {});

/// The same folder, with at least the config.json. No weights are downloaded.
std::filesystem::path resolve_hub_settings(std::string_view name,
                                           const HubSettings& settings = HubSettings::from_environment());

}  // namespace troupe::detail
