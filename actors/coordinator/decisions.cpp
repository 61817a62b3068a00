#include "actors/coordinator/decisions.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace troupe::actors {
namespace {

bool log_can_follow(const Halted& report, const Past& past) {
  if (report.version.step <= past.logged) return true;
  const auto missing = std::ranges::count_if(report.records, [&](const auto& record) {
    return record.step > past.logged && record.step <= report.version.step;
  });
  return report.version.step <= past.reach && missing == report.version.step - past.logged;
}

std::string_view kind_of(std::string_view device) { return device.substr(0, device.find(':')); }

/// What the members have of one version's state.
struct Candidate {
  bool loggable = false;
  std::vector<int> wholes;
  std::vector<int> owners;
  int slices = 0;

  bool complete() const { return !wholes.empty() || std::ssize(owners) == slices; }
};

/// An owner that voted for a step counts for that step too: if any member has committed it, the others will.
std::map<Version, Candidate> find_candidates(std::span<const Halted* const> reports, const Past& past) {
  std::map<Version, Candidate> candidates;
  for (int member = 0; member < std::ssize(reports); ++member) {
    const Halted& report = *reports[member];
    const Holding& holding = report.holding;
    Candidate& candidate = candidates[report.version];
    candidate.loggable |= log_can_follow(report, past);
    candidate.slices = holding.slices;
    if (holding.whole) candidate.wholes.push_back(member);
    if (holding.slice) candidate.owners.push_back(member);
    if (holding.slice && holding.voted)
      candidates[{report.version.generation, report.version.step + 1}].owners.push_back(member);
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

Decision<Origin> choose_origin(std::span<const Halted* const> reports, const Past& past) {
  Origin origin;
  Step broken;  // The furthest of which a slice is missing.
  for (const auto& [version, candidate] : find_candidates(reports, past)) {
    if (!candidate.loggable) continue;
    if (!candidate.complete()) {
      broken = std::max(broken, version.step);
    } else if (candidate.wholes.empty()) {
      origin = {Form::Source::owners, version.step, candidate.owners, version.generation};
    } else {
      origin = {Form::Source::member, version.step, candidate.wholes, version.generation};
    }
  }
  std::string reason = origin.step == Step() ? "from the seed" : "from the workers' memory";
  if (past.checkpoint > origin.step) {
    origin = {Form::Source::checkpoint, past.checkpoint};
    reason = "from its checkpoint";
  }
  if (broken > origin.step) reason += ", since a part of the optimizer's state was lost with its owner";
  return {std::move(origin), std::move(reason)};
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
                             std::span<const int> holders) {
  std::vector<int> failed_links(seniority.size());
  for (const Complaint& complaint : complaints) {
    for (const int end : {complaint.rank, complaint.peer}) {
      if (end >= 0 && end < std::ssize(failed_links)) ++failed_links[end];
    }
  }
  const auto guilt = [&](int rank) {
    const bool indispensable = holders.size() == 1 && holders.front() == rank;
    return std::tuple(!indispensable, failed_links[rank], seniority[rank]);
  };
  int suspect = 0;
  for (int rank = 1; rank < std::ssize(seniority); ++rank) {
    if (guilt(rank) > guilt(suspect)) suspect = rank;
  }
  return {suspect, fmt::format("could not exchange gradients with the others, twice in a row: {}",
                               complaints.empty() ? "nothing got through" : complaints.front().cause)};
}

Decision<bool> admit(const WorkerHello& hello, const Ready& ready, const RunRecord& run, std::string_view colleague) {
  if (ready.data != run.data) {
    return {false, fmt::format("its data differs from the coordinator's: the fingerprint is {:016x}, not {:016x}",
                               ready.data, run.data)};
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
