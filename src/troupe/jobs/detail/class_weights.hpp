#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/dataset.hpp"

namespace troupe::detail {

/// One for each class from `loss.class_weights`, which is "balanced" or has weights by name; none if it is unset.
std::vector<float> read_class_weights(const Config& config, const data::Splits& data);

}  // namespace troupe::detail
