#include "actors/coordinator/decisions.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::actors {
namespace {

bool log_can_follow(const Halted& report, const Past& past) {
  const Step step = report.holding.version.step;
  if (step <= past.logged) return true;
  const auto missing = std::ranges::count_if(
      report.records, [&](const auto& record) { return record.step > past.logged && record.step <= step; });
  return step <= past.reach && missing == step - past.logged;
}

std::string_view kind_of(std::string_view device) { return device.substr(0, device.find(':')); }

/// What the members have of one version.
struct Candidate {
  bool counts = false;  ///< It has been committed, and the log can follow to it.
  Holders holders;
};

/// Who voted for a step counts for that step too: once that is known to be committed, they will apply it.
std::map<Version, Candidate> find_candidates(std::span<const Halted* const> reports, int shards, const Past& past) {
  std::map<Version, Candidate> candidates;
  candidates[past.committed].counts = past.committed.step <= past.logged;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    const Halted& report = *reports[rank];
    candidates[report.holding.version].counts |= log_can_follow(report, past);
    for (const Holding* const holding : {&report.holding, &report.voted}) {
      Holders& holders = candidates[holding->version].holders;
      holders.resize(shards);
      for (const int shard : holding->shards) holders.at(shard).push_back(rank);
    }
  }
  return candidates;
}

}  // namespace

std::string describe(const Assignment& assignment) {
  const std::int64_t count = assignment.runs.back().end;
  const std::int64_t workers = std::ssize(assignment.runs);
  const std::string text = fmt::format("{} micro-batch{} a step on {} worker{}", count, count == 1 ? "" : "es", workers,
                                       workers == 1 ? "" : "s");
  const auto idle = std::ranges::count(assignment.runs, 0, &Range::size);
  return idle > 0 ? fmt::format("{}, which leaves {} idle", text, idle) : text;
}

Decision<Origin> choose_origin(std::span<const Halted* const> reports, int shards, const Past& past) {
  Origin origin;
  Step broken;  // The furthest of which a shard is missing.
  for (auto& [version, candidate] : find_candidates(reports, shards, past)) {
    if (!candidate.counts || version.step == Step()) continue;
    const auto held = std::ranges::count_if(candidate.holders, [](const auto& ranks) { return !ranks.empty(); });
    if (held == shards) {
      origin = {Form::Source::members, version, std::move(candidate.holders)};
    } else if (held > 0) {
      broken = std::max(broken, version.step);
    }
  }
  std::string reason = origin.source == Form::Source::seed ? "from the seed" : "from the workers' memory";
  if (past.checkpoint > origin.version.step) {
    origin = {Form::Source::checkpoint, {.step = past.checkpoint}};
    reason = "from its checkpoint";
  }
  if (broken > origin.version.step) reason += ", since a part of the state was lost with all its owners";
  return {std::move(origin), std::move(reason)};
}

std::optional<std::pair<int, int>> find_divergence(const std::map<int, std::vector<ShardDigest>>& by_rank) {
  std::map<int, std::pair<int, std::uint64_t>> first_of;  // By shard.
  for (const auto& [rank, digests] : by_rank) {
    for (const auto& [shard, digest] : digests) {
      const auto& [other, theirs] = first_of.try_emplace(shard, rank, digest).first->second;
      if (theirs != digest) return std::pair(other, rank);
    }
  }
  return std::nullopt;
}

std::map<int, Duration> find_lags(std::span<const Attendance> group) {
  std::map<int, Duration> lags;
  if (group.size() < 2) return lags;
  for (const auto moment : {&Attendance::began, &Attendance::voted}) {
    const auto last = std::ranges::max_element(group, {}, moment);
    Duration gap = Duration::max();
    for (const Attendance& other : group) {
      if (&other != &*last) gap = std::min(gap, (*last).*moment - other.*moment);
    }
    Duration& lag = lags[static_cast<int>(last - group.begin())];
    lag = std::max(lag, gap);  // A vote that is slow to arrive makes both seem late.
  }
  return lags;
}

Decision<int> choose_suspect(std::span<const Complaint> complaints, std::span<const std::int64_t> seniority,
                             const Holders& holders) {
  std::vector<int> failed_links(seniority.size());
  for (const Complaint& complaint : complaints) {
    for (const int end : {complaint.rank, complaint.peer}) {
      if (end >= 0 && end < std::ssize(failed_links)) ++failed_links[end];
    }
  }
  const auto guilt = [&](int rank) {
    const bool indispensable = std::ranges::count(holders, std::vector{rank}) > 0;
    return std::tuple(!indispensable, failed_links[rank], seniority[rank]);
  };
  int suspect = 0;
  for (int rank = 1; rank < std::ssize(seniority); ++rank) {
    if (guilt(rank) > guilt(suspect)) suspect = rank;
  }
  return {suspect, fmt::format("could not work with the others, twice in a row: {}",
                               complaints.empty() ? "nothing got through" : complaints.front().cause)};
}

Decision<bool> admit(const WorkerHello& hello, const Ready& ready, const RunRecord& run, std::string_view colleague) {
  if (ready.data != run.data) {
    return {false, fmt::format("its data differs from the coordinator's: the fingerprint is {:016x}, not {:016x}",
                               ready.data, run.data)};
  }
  if (run.frozen && ready.frozen != *run.frozen) {
    return {false,
            fmt::format("its frozen weights differ from the coordinator's: the fingerprint is {:016x}, not {:016x}",
                        ready.frozen, *run.frozen)};
  }
  if (!colleague.empty() && kind_of(hello.device) != kind_of(colleague)) {
    return {false, fmt::format("its device is {}, and the job runs on {}", hello.device, kind_of(colleague))};
  }
  if (!run.arithmetic.empty() && ready.arithmetic != run.arithmetic) {
    return {false, fmt::format(R"(train.exact needs one kind of device: it has "{}", and the run has used "{}")",
                               ready.arithmetic, run.arithmetic)};
  }
  if (!run.arithmetic.empty() && ready.threads != run.threads) {
    return {false, fmt::format("train.exact needs one number of threads: it has --threads {}, and the run has used {}",
                               ready.threads, run.threads)};
  }
  if (ready.threads == 0) return {true, fmt::format("joined, on {}", hello.device)};
  return {true,
          fmt::format("joined, on {} with {} thread{}", hello.device, ready.threads, ready.threads == 1 ? "" : "s")};
}

Decision<bool> admit_build(std::string_view theirs, std::string_view ours) {
  if (theirs == ours) return {true, "has the same build"};
  return {false, fmt::format("it runs another build, {}, than the coordinator's {}; give all machines the same program",
                             theirs, ours)};
}

}  // namespace troupe::actors
