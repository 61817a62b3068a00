#include "troupe/train/tally.hpp"

#include <algorithm>

namespace troupe {

Tally& Tally::operator+=(const Tally& other) {
  for (const auto& [classes, count] : other.confusions) confusions[classes] += count;
  for (const Mistake& mistake : other.mistakes) mistakes.emplace_back(mistake).place += samples;
  std::ranges::stable_sort(mistakes, std::greater(), &Mistake::loss);
  mistakes.resize(std::min(mistakes.size(), most_mistakes));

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
