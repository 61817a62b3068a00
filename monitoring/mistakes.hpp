#pragma once

#include <functional>
#include <string_view>

#include "troupe/train/tally.hpp"
#include "troupe/train/timeline.hpp"

namespace troupe::monitoring {

/// What the user's files call the classes and the validation samples. What has no name there is numbered.
struct Naming {
  std::vector<std::string> classes;

  /// A sample's place and an excerpt, by its index.
  std::function<std::pair<std::string, std::string>(std::int64_t)> source;
};

/// The text of mistakes.json: a classifier's confusion matrix and its worst mistakes, from the tally of all validation
/// samples. It has the users' own text, so it is for the run folder and the page alone.
std::string describe_mistakes(Step step, const Tally& tally, const Naming& naming);

/// Whether a file's text is still of that form.
bool are_mistakes(std::string_view text);

}  // namespace troupe::monitoring
