#pragma once

// What comes with a model and is not trained: its config.json, generation settings, tokenizer and chat template. A run
// keeps those files in one of its own, published.json, so that its export can give them back.

#include <map>
#include <string>

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/jobs/detail/model_source.hpp"

namespace troupe::detail {

/// Texts by the names of their files.
using PublishedFiles = std::map<std::string, std::string>;

/// Null if there is no such file.
Json json_among(const PublishedFiles& files, const std::string& name);

/// Those of a job that starts from `source`. The job, or its adapter, may have a tokenizer of its own.
PublishedFiles published_files(const Config& config, const ModelSource& source);

/// Their text for published.json; empty if there are none.
std::string keep_published(const Config& config, const ModelSource& source);

/// The inverse, also of an empty text. A fault is an InputError that begins with `origin`.
PublishedFiles parse_published(std::string_view text, std::string_view origin);

/// The files that describe a job's model to transformers, timm or Troupe: those `kept`, and what they lack.
PublishedFiles files_to_publish(const Config& config, const data::Signature& signature,
                                const data::Tokenizer& tokenizer, PublishedFiles kept);

/// The dtype that their config.json gives the weights, as safetensors spells it; empty if it gives none.
std::string published_dtype(const PublishedFiles& files);

/// Has any config.json for transformers give F32, BF16 or F16, to which that rounds the weights as it loads them.
void declare_dtype(PublishedFiles& files, std::string_view dtype);

}  // namespace troupe::detail
