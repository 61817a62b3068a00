#pragma once

// The `text` kind of data, as a job file and a run folder speak of it.

#include <optional>
#include <string_view>

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// That of data.tokenizer; without the key, `fallback` or else bytes.
data::Tokenizer read_tokenizer_key(const Config& config, const std::optional<data::Tokenizer>& fallback);

/// Reads data.path, valid, tokenizer, text, stride and encoding. Without data.tokenizer it takes `tokenizer`, or else
/// bytes.
data::Splits read_text(const Config& config, std::int64_t context, const std::optional<data::Tokenizer>& tokenizer);

/// From what its `to_json` has written. Throws an InputError that begins with `origin`.
std::shared_ptr<const data::Preparation> text_preparation(std::string_view json, std::string_view origin);

}  // namespace troupe::detail
