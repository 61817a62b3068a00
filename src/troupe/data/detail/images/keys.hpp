#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/images.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::detail {

/// The data kind `images`, with all its `data.*` keys. `defaults` stand for those that the job leaves out.
/// `first` is the preparation that the model has learnt with, if any. One for images brings defaults of its own.
data::Splits read_images(const Config& config, data::ImageOptions defaults = {},
                         const data::Preparation* first = nullptr);

/// The inverses of `to_json` for the kinds `images` and `idx`. A fault is an InputError that begins with `origin`.
std::shared_ptr<const data::Preparation> image_preparation(std::string_view json, std::string_view origin);
std::shared_ptr<const data::Preparation> idx_preparation(std::string_view json, std::string_view origin);

}  // namespace troupe::detail
