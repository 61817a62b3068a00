#pragma once

// The last layer of one of transformers' classifiers has its classes in any order, and gives a number in the label's
// own unit. A job's has the data's order, and works in deviations from the labels' mean.

#include "troupe/core/detail/json.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"

namespace troupe::detail {

/// Makes the layer `head` among the tensors a job's, or removes it if it is for other labels. `settings` is the
/// config.json that came with it, or null.
void import_head(SavedTensors& tensors, const std::string& head, const Json& settings,
                 const data::Signature& signature);

/// The inverse.
void export_head(SavedTensors& tensors, const std::string& head, const data::Signature& signature);

}  // namespace troupe::detail
