#pragma once

#include <functional>
#include <string>

#include "troupe/train/task.hpp"

namespace troupe::rl {

/// What a language model has said to a prompt.
struct Answer {
  std::string text;
  std::int64_t tokens = 0;  ///< With the one that ends it.
  bool finished = false;    ///< It has ended by itself, and was not cut off at `rl.answer_tokens`.
  std::string expected;     ///< The prompt's own answer; empty if it has none.
  std::string record;       ///< The prompt's record, as JSON.
};

/// It must give the same number for the same answer. A worker calls it from one thread.
using Reward = std::function<double(const Answer&)>;

/// The job's language model, trained by GRPO. `reward` is added to any that the job's section `reward` names.
Task grpo_task(const Config& config, const Reward& reward);

}  // namespace troupe::rl
