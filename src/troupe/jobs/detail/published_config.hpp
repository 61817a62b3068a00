#pragma once

// The config.json of a published model and a job's keys, both ways. It has transformers' form for a decoder or an
// encoder, timm's or transformers' for a ResNet, and for any other model the job's own keys.

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// Makes what the file says the defaults of the job's keys. A model that we would not compute alike is refused.
void adopt_published_config(const Config& config, const std::filesystem::path& file);

/// Whether the file says so of the weights beside it.
bool is_published_in_bf16(const std::filesystem::path& file);

/// As `adopt_published_config`, for the kind and the sizes of the model in an earlier job, unless this one names
/// another kind.
void adopt_model_of(const Config& config, const Config& earlier, const std::filesystem::path& file);

/// The `original`, which may be null, with what the job has changed. Null for a model of a program's own.
Json config_to_publish(const Config& config, const data::Signature& signature, const Json& original);

}  // namespace troupe::detail
