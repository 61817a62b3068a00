#include "actors/coordinator/decisions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/calendar.hpp"

namespace troupe::actors {
namespace {

bool log_can_follow(const Halted& report, const History& history) {
  if (report.label.step <= history.logged) return true;
  const auto missing = std::ranges::count_if(report.records, [&](const auto& record) {
    return record.step > history.logged && record.step <= report.label.step;
  });
  return report.label.step <= history.reach && missing == report.label.step - history.logged;
}

std::string_view kind_of(std::string_view device) { return device.substr(0, device.find(':')); }

}  // namespace

Decision<Deal> deal(std::int64_t micro_batches, int workers) {
  Deal dealt;
  for (int rank = 0; rank < workers; ++rank) dealt.runs.push_back(even_part(micro_batches, workers, rank));
  std::string reason = fmt::format("{} micro-batch{} a step on {} worker{}", micro_batches,
                                   micro_batches == 1 ? "" : "es", workers, workers == 1 ? "" : "s");
  if (micro_batches < workers) reason += fmt::format(", which leaves {} idle", workers - micro_batches);
  return {std::move(dealt), std::move(reason)};
}

Decision<Origin> choose_origin(std::span<const Halted* const> reports, const History& history) {
  std::optional<Label> best;
  for (const Halted* const report : reports) {
    if (report->label > best && log_can_follow(*report, history)) best = report->label;
  }
  if (history.checkpoint > best.value_or(Label()).step) {
    return {{Form::Source::checkpoint, history.checkpoint}, "from its checkpoint"};
  }
  Origin origin{best ? Form::Source::member : Form::Source::seed, best.value_or(Label()).step};
  for (int member = 0; member < std::ssize(reports); ++member) {
    if (reports[member]->label == best) origin.holders.push_back(member);
  }
  const bool fresh = origin.step == Step();
  return {std::move(origin), fresh ? "from the seed" : "from the workers' memory"};
}

Decision<int> choose_outcast(std::span<const Complaint> complaints, std::span<const std::int64_t> seniority,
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
  int outcast = 0;
  for (int rank = 1; rank < std::ssize(seniority); ++rank) {
    if (guilt(rank) > guilt(outcast)) outcast = rank;
  }
  return {outcast, fmt::format("could not exchange gradients with the others, twice in a row: {}",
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
