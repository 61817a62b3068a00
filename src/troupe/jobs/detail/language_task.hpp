#pragma once

#include "troupe/jobs/detail/starting_point.hpp"
#include "troupe/models/decoder.hpp"
#include "troupe/rl/reward.hpp"

namespace troupe::detail {

/// The job's decoder, with its first weights and any adapters.
models::Decoder language_model(const Config& config, const StartingPoint& start);

/// That on running text, on conversations, or on preferences.
Task language_task(const Config& config, const StartingPoint& start, const rl::Reward& reward = {});

}  // namespace troupe::detail
