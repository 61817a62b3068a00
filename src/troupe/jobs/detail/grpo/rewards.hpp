#pragma once

#include "troupe/rl/reward.hpp"

namespace troupe::detail {

struct Prompt;

/// The weighted sum of the rewards that a job names, and a program's own.
struct Rewards {
  rl::Reward total;

  /// Throws an InputError if one of them could never judge answers to this prompt.
  std::function<void(const Prompt&)> check;
};

/// From the section `reward`. `own` may be empty.
Rewards read_rewards(const Config& config, std::int64_t answer_tokens, const rl::Reward& own);

}  // namespace troupe::detail
