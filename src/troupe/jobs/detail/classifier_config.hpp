#pragma once

// The config.json of transformers' classifiers of texts and images and a job's keys, both ways.

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// The `model_type`s, which are also the values of `model.kind`.
std::vector<std::string_view> classifier_types();

/// Whether the job's model has transformers' form of a classifier. A ResNet may have timm's instead.
bool is_transformers_classifier(const Config& config);

/// Whether it is one of those that read texts.
bool is_text_encoder(const Config& config);

/// The name of such a model's last layer.
std::string classifier_head(const Config& config);

/// Makes what the file says the defaults of the job's keys. A model that we would not compute alike is refused.
void adopt_classifier_config(const Config& config, const Json& json, const std::filesystem::path& file);

/// The `original`, which may be null, with the job's sizes and classes.
Json classifier_config(const Config& config, const data::Signature& signature, const Json& original);

}  // namespace troupe::detail
