#pragma once

#include "run/best_score.hpp"
#include "run/deadlines.hpp"
#include "run/early_stopping.hpp"
#include "run/schedule.hpp"

namespace troupe::run {

/// What a coordinator's actors all know, and none changes.
struct Run {
  RunFolder folder;
  Job job;
  std::string job_text;
  std::shared_ptr<const Workload> workload;
  RunSchedule schedule;
  Checkpoints::Policy retention;

  // As this coordinator found them.
  RunRecord record;
  Log::End log;
  Checkpoints::Inventory checkpoints;
  EarlyStopping stopping;
  BestScore best;

  Deadlines deadlines() const { return Deadlines::of(job.cluster); }

  /// Writes the files that make the folder this run's, with `latest` as its record.
  void write_files(Disk& disk, const RunRecord& latest) const;
};

}  // namespace troupe::run
