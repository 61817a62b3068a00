#pragma once

// transformers' preprocessor_config.json and a job's keys for images, both ways.

#include "troupe/core/config.hpp"
#include "troupe/core/detail/json.hpp"

namespace troupe::detail {

/// Makes what the file says the defaults of the job's keys.
void adopt_image_processor(const Config& config, const std::filesystem::path& file);

/// One with which transformers prepares an image as the job's evaluation does.
Json image_processor_of(const Config& config);

}  // namespace troupe::detail
