#include "actors/assignment.hpp"

#include <algorithm>
#include <queue>

#include "run/schedule.hpp"

namespace troupe::actors {
namespace {

constexpr double least_gain = 0.1;

double time_for(const Assignment& assignment, std::span<const double> paces) {
  double longest = 0;
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    longest = std::max(longest, static_cast<double>(assignment.runs[rank].size()) * paces[rank]);
  }
  return longest;
}

}  // namespace

Assignment assign_evenly(std::int64_t micro_batches, int workers) {
  Assignment assignment;
  for (int rank = 0; rank < workers; ++rank) assignment.runs.push_back(even_part(micro_batches, workers, rank));
  return assignment;
}

Assignment shrink(const Assignment& assignment, std::int64_t micro_batches) {
  const std::int64_t usual = assignment.runs.back().end;
  const auto scaled = [&](std::int64_t border) { return ((border * micro_batches) + usual - 1) / usual; };
  Assignment smaller;
  for (const Range run : assignment.runs) smaller.runs.push_back({scaled(run.begin), scaled(run.end)});
  return smaller;
}

// Each gets what it would finish if micro-batches could be split, and each that is left goes to who is done with it
// first.
Assignment assign_by_pace(std::int64_t micro_batches, std::span<const double> paces) {
  double speed = 0;
  for (const double pace : paces) speed += 1 / pace;

  using Finish = std::pair<double, std::size_t>;
  std::priority_queue<Finish, std::vector<Finish>, std::greater<>> with_one_more;
  std::vector<std::int64_t> counts(paces.size());
  std::int64_t left = micro_batches;
  const auto give = [&](std::size_t rank, std::int64_t count) {
    counts[rank] += count;
    left -= count;
    with_one_more.emplace(static_cast<double>(counts[rank] + 1) * paces[rank], rank);
  };
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    give(rank, static_cast<std::int64_t>(static_cast<double>(micro_batches) / (speed * paces[rank])));
  }
  while (left > 0) {
    const std::size_t rank = with_one_more.top().second;
    with_one_more.pop();
    give(rank, 1);
  }

  Assignment assignment;
  for (std::int64_t end = 0; const std::int64_t count : counts) {
    assignment.runs.push_back({end, end + count});
    end += count;
  }
  return assignment;
}

std::optional<Assignment> rebalance(const Assignment& assignment, std::span<const double> earlier,
                                    std::span<const double> recent) {
  std::vector<double> both(recent.size());
  std::ranges::transform(earlier, recent, both.begin(), std::plus());
  Assignment better = assign_by_pace(assignment.runs.back().end, both);
  for (const auto paces : {earlier, recent}) {
    if (time_for(better, paces) > (1 - least_gain) * time_for(assignment, paces)) return std::nullopt;
  }
  return better;
}

}  // namespace troupe::actors
