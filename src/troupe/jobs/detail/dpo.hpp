#pragma once

#include "troupe/models/decoder.hpp"
#include "troupe/train/task.hpp"

namespace troupe::detail {

/// Direct preference optimization (Rafailov et al., 2023) on packed pairs, for a model that has kept its reference.
Task dpo_task(const Config& config, const models::Decoder& model, const data::Splits& data, std::int64_t most_targets);

}  // namespace troupe::detail
