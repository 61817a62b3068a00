#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/dataset.hpp"
#include "troupe/jobs/detail/starting_point.hpp"
#include "troupe/models/decoder.hpp"
#include "troupe/train/detail/eval_prompts.hpp"

namespace troupe::detail {

/// Reads `eval.prompts` and `eval.prompt_tokens`. The answers are greedy, and go through the data's chat template if it
/// has one.
EvalPrompts read_eval_prompts(const Config& config, const StartingPoint& start, const models::Decoder& model,
                              const data::Splits& data);

}  // namespace troupe::detail
