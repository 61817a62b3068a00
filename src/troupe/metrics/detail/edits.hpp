#pragma once

// From i32 predictions[batch, n] and targets[batch, m], whose negative tokens are padding: the fewest insertions,
// deletions and substitutions that turn the one into the other, and the length of the targets.

#include "troupe/metrics/output.hpp"

namespace troupe::detail {

std::vector<double> character_edits(const Spelling& spelling, std::span<const HostTensor> predictions_and_targets);
std::vector<double> word_edits(const Spelling& spelling, std::span<const HostTensor> predictions_and_targets);

}  // namespace troupe::detail
