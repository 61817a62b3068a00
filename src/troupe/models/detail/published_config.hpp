#pragma once

// The config.json of a published model (transformers' GPT-2 and Llama, timm's ResNets) and a job's keys, both ways.

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"

namespace troupe::detail {

/// Makes what the file says the defaults of the job's keys. A model that we would not compute alike is refused.
void adopt_published_config(const Config& config, const std::filesystem::path& file);

/// The files that describe a job's model to transformers or timm, by name; none for other kinds of model.
std::map<std::string, std::string> published_files(const Config& config, const data::Signature& signature,
                                                   const data::Tokenizer& tokenizer);

}  // namespace troupe::detail
