#include "actors/assignment.hpp"

#include <algorithm>
#include <numeric>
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

double time_for_rounds(const Assignment& assignment, std::span<const double> paces) {
  std::map<std::int64_t, double, std::greater<>> slowest{{0, 0}};  // By the number of micro-batches.
  for (std::size_t rank = 0; rank < paces.size(); ++rank) {
    double& pace = slowest[assignment.runs[rank].size()];
    pace = std::max(pace, paces[rank]);
  }
  double time = 0;
  double pace = 0;
  for (auto group = slowest.begin(); group->first > 0; ++group) {
    pace = std::max(pace, group->second);
    time += pace * static_cast<double>(group->first - std::next(group)->first);
  }
  return time;
}

Assignment with_counts(std::span<const std::int64_t> counts) {
  Assignment assignment;
  for (std::int64_t end = 0; const std::int64_t count : counts) {
    assignment.runs.push_back({end, end + count});
    end += count;
  }
  return assignment;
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

  return with_counts(counts);
}

Assignment assign_rounds_by_pace(std::int64_t micro_batches, std::span<const double> paces) {
  std::vector<std::size_t> fastest(paces.size());
  std::iota(fastest.begin(), fastest.end(), 0);
  std::ranges::stable_sort(fastest, {}, [&](std::size_t rank) { return paces[rank]; });
  const auto time_with = [&](std::int64_t workers) {
    const std::int64_t full_rounds = micro_batches / workers;
    const std::int64_t rest = micro_batches % workers;
    return (static_cast<double>(full_rounds) * paces[fastest[workers - 1]]) + (rest > 0 ? paces[fastest[rest - 1]] : 0);
  };
  std::int64_t best = std::ssize(paces);
  for (std::int64_t workers = best - 1; workers > 0; --workers) {
    if (time_with(workers) < time_with(best)) best = workers;
  }
  std::vector<std::int64_t> counts(paces.size());
  for (std::int64_t i = 0; i < best; ++i) counts[fastest[i]] = even_part(micro_batches, best, i).size();
  return with_counts(counts);
}

std::optional<std::int64_t> Round::micro_batch_of(int rank) const {
  const auto found = std::ranges::find(ranks, rank);
  return found == ranks.end() ? std::nullopt : std::optional(first + (found - ranks.begin()));
}

Round round_of(const Assignment& assignment, std::int64_t number) {
  Round round{.last = true};
  for (int rank = 0; const Range run : assignment.runs) {
    round.first += std::min(run.size(), number);
    if (run.size() > number) round.ranks.push_back(rank);
    if (run.size() > number + 1) round.last = false;
    ++rank;
  }
  return round;
}

std::optional<Assignment> rebalance(const Assignment& assignment, std::span<const double> earlier,
                                    std::span<const double> recent, bool in_rounds) {
  std::vector<double> both(recent.size());
  std::ranges::transform(earlier, recent, both.begin(), std::plus());
  Assignment better = (in_rounds ? assign_rounds_by_pace : assign_by_pace)(assignment.runs.back().end, both);
  const auto time = in_rounds ? time_for_rounds : time_for;
  for (const auto paces : {earlier, recent}) {
    if (time(better, paces) > (1 - least_gain) * time(assignment, paces)) return std::nullopt;
  }
  return better;
}

}  // namespace troupe::actors
