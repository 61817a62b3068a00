#pragma once

// transformers' config.json of each family of decoders, and a job's keys, both ways.

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

bool is_decoder_kind(std::string_view kind);

/// Whether this kind's config.json has a place for a key. A job has only those, so that its export computes alike.
bool kind_has_key(std::string_view kind, std::string_view key);

/// Makes what the file says the defaults of the job's keys. A model that we would not compute alike is refused.
void adopt_decoder_config(const Config& config, const Json& json, const std::filesystem::path& file);

/// A config.json with its family's defaults, and with one spelling for each setting. It is refused like a job's.
Json complete_decoder_config(const Json& json);

/// The `original`, which may be null, with what the job has changed.
Json decoder_config(const Config& config, const Json& original);

}  // namespace troupe::detail
