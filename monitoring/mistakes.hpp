#pragma once

#include "troupe/train/workload.hpp"

namespace troupe::monitoring {

/// The text of mistakes.json: a classifier's confusion matrix and its worst mistakes, from the tally of all validation
/// samples. It has the users' own text, so it is for the run folder and the page alone.
std::string describe_mistakes(Step step, const Tally& tally, const Workload& workload);

/// Whether a file's text is still of that form.
bool are_mistakes(std::string_view text);

}  // namespace troupe::monitoring
