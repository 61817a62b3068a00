#pragma once

// What the files beside a tokenizer.json add to it, as transformers reads them.

#include <filesystem>
#include <optional>
#include <string>

namespace troupe::detail {

std::optional<std::string> configured_end_of_text(const std::filesystem::path& folder);

/// `json`, the text of `file`, with the tokens that only the files beside it name. Without any, it stays as it is.
std::string with_configured_tokens(std::string json, const std::filesystem::path& file);

}  // namespace troupe::detail
