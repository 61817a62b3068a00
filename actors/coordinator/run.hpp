#pragma once

#include "actors/calendar.hpp"
#include "actors/coordinator/early_stopping.hpp"

namespace troupe::actors {

/// What a coordinator's actors all know, and none changes.
struct Run {
  RunFolder folder;
  Job job;
  std::string job_text;
  std::shared_ptr<const Workload> workload;
  Calendar calendar;
  Checkpoints::Policy retention;

  // As this coordinator found them.
  RunRecord record;
  Log::End log;
  Checkpoints::Inventory checkpoints;
  EarlyStopping stopping;

  Deadlines deadlines() const { return Deadlines::of(job.cluster); }
};

}  // namespace troupe::actors
