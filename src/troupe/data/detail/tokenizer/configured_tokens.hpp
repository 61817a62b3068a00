#pragma once

// What the files beside a tokenizer.json add to it, as transformers reads them.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

/// Gives a file of JSON by its name, or null.
using SettingsFiles = std::function<Json(const std::string& name)>;

SettingsFiles settings_in(const std::filesystem::path& folder);

std::optional<std::string> configured_end_of_text(const SettingsFiles& files);

/// Those of tokenizer_config.json, with what older versions kept in special_tokens_map.json. Always an object.
Json tokenizer_settings(const SettingsFiles& files);

/// A token is a string, or an object with its content and flags. Empty if it is neither.
std::string content_of_token(const Json& token);

/// Gives a tokenizer.json the tokens that only `settings` and the other files name. Returns whether that has changed
/// it.
bool add_configured_tokens(Json& root, const Json& settings, const SettingsFiles& files);

}  // namespace troupe::detail
