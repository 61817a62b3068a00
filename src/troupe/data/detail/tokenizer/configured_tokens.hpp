#pragma once

// What the files beside a tokenizer.json add to it, as transformers reads them.

#include <filesystem>
#include <optional>
#include <string>

#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

std::optional<std::string> configured_end_of_text(const std::filesystem::path& folder);

/// Gives a tokenizer.json the tokens that only the files in its folder name. Returns whether that has changed it.
bool add_configured_tokens(Json& root, const std::filesystem::path& folder);

}  // namespace troupe::detail
