#include "troupe/data/detail/sketch.hpp"

#include <algorithm>

namespace troupe::detail {

double Sketch::all_things() const { return static_cast<double>(things) * 0x1p64 / static_cast<double>(limit); }

double Sketch::chance_of_copy() const {
  return static_cast<double>(things - singles + 2) / static_cast<double>(things + 2);
}

Sketch SketchMaker::finish() {
  prune();
  Sketch sketch{.limit = limit_};
  for (const auto& [digest, count] : counts_) {
    sketch.digests.push_back(digest);
    sketch.things += count;
    if (count == 1) ++sketch.singles;
  }
  return sketch;
}

/// Adds up the counts of equal digests, and keeps the least `size_`.
void SketchMaker::prune() {
  std::ranges::sort(counts_);
  std::size_t kept = 0;
  for (const auto& entry : counts_) {
    if (kept > 0 && counts_[kept - 1].first == entry.first) {
      counts_[kept - 1].second += entry.second;
    } else if (kept < size_) {
      counts_[kept++] = entry;
    } else {
      limit_ = entry.first - 1;
      break;
    }
  }
  counts_.resize(kept);
}

}  // namespace troupe::detail
