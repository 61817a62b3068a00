#include "actors/coordinator/balancer.hpp"

#include <algorithm>

namespace troupe::actors {
namespace {

// A period lasts at least this long.
constexpr int least_steps = 3;
constexpr std::chrono::milliseconds least_length{200};

/// An idle worker is taken to be this much quicker after each period, or it could never show that it has recovered.
constexpr double hope = 0.98;

}  // namespace

Balancer::Balancer(std::int64_t micro_batches, int workers, bool in_rounds)
    : in_rounds_(in_rounds), assignment_(assign_evenly(micro_batches, workers)), times_(workers) {}

bool Balancer::note(std::span<const Duration> times) {
  std::ranges::transform(times_, times, times_.begin(), std::plus());
  length_ += std::ranges::max(times);
  if (++steps_ < least_steps || length_ < least_length) return false;

  const std::vector<double> earlier = std::exchange(paces_, measured_paces());
  std::ranges::fill(times_, Duration());
  length_ = {};
  steps_ = 0;
  auto better = earlier.empty() ? std::nullopt : rebalance(assignment_, earlier, paces_, in_rounds_);
  if (better) assignment_ = std::move(*better);
  return better.has_value();
}

/// One who has never worked is taken to be like the median, and one who is idle never to be better.
std::vector<double> Balancer::measured_paces() const {
  std::vector<double> paces(times_.size());
  std::vector<double> of_the_busy;
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    const std::int64_t count = steps_ * assignment_.runs[rank].size();
    if (count == 0) continue;
    paces[rank] = to_seconds(std::max(times_[rank], Duration(1))) / static_cast<double>(count);
    of_the_busy.push_back(paces[rank]);
  }
  const auto median = of_the_busy.begin() + ((std::ssize(of_the_busy) - 1) / 2);
  std::ranges::nth_element(of_the_busy, median);
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    if (paces[rank] == 0) paces[rank] = paces_.empty() ? *median : std::max(*median, hope * paces_[rank]);
  }
  return paces;
}

}  // namespace troupe::actors
