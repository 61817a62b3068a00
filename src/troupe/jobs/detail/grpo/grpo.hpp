#pragma once

#include "troupe/jobs/detail/starting_point.hpp"
#include "troupe/models/decoder.hpp"
#include "troupe/rl/reward.hpp"

namespace troupe::detail {

/// From `rl.kl_weight`. Unless it is 0, the model needs `keep_reference`.
double read_kl_weight(const Config& config);

/// For data from `read_prompts`. `own` may be empty.
Task grpo_task(const Config& config, const StartingPoint& start, const models::Decoder& model, const data::Splits& data,
               const rl::Reward& own);

}  // namespace troupe::detail
