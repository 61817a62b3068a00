#include "troupe/train/tally.hpp"

#include <algorithm>

namespace troupe {

Tally& Tally::operator+=(const Tally& other) {
  samples += other.samples;
  damaged.insert(damaged.end(), other.damaged.begin(), other.damaged.end());
  answers.insert(answers.end(), other.answers.begin(), other.answers.end());
  for (const auto& [metric, theirs] : other.sums) {
    std::vector<double>& ours = sums[metric];
    ours.resize(std::max(ours.size(), theirs.size()));
    for (std::size_t i = 0; i < theirs.size(); ++i) ours[i] += theirs[i];
  }
  return *this;
}

}  // namespace troupe
