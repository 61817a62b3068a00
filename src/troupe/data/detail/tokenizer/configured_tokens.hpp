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

/// Gives a tokenizer.json the tokens that only the other files name. Returns whether that has changed it.
bool add_configured_tokens(Json& root, const SettingsFiles& files);

}  // namespace troupe::detail
