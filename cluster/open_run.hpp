#pragma once

#include "cluster/memory.hpp"
#include "run/run.hpp"
#include "troupe/core/config.hpp"

namespace troupe::cluster {

struct RunRequest {
  run::RunFolder folder;
  Config config;  ///< All its keys have been asked for.
  Job job;
  std::shared_ptr<const Workload> workload;
  int workers = 1;  ///< How many the job starts with.
  std::string build;
  std::optional<MemoryBudget> budget;  ///< The least that a worker has, where that is known beforehand.
};

struct OpenedRun {
  run::Run run;
  int survivors = 0;  ///< How many workers an earlier coordinator may have left waiting.
};

/// Throws an InputError if a folder that holds no run has files that one would overwrite.
void check_not_foreign(run::Disk& disk, const run::RunFolder& folder);

bool has_made_a_step(run::Disk& disk, const run::RunFolder& folder);

/// Whether it has a checkpoint or a final model.
bool has_weights(run::Disk& disk, const run::RunFolder& folder);

/// Reads a job, in the edition of the folder's run if that has made a step, and has this process follow that edition.
Job read_job_for(run::Disk& disk, const run::RunFolder& folder, const Config& config);

/// Which checkpoints the job keeps. Throws an InputError if `checkpoint.best` or `eval.stop_on` is none of its metrics.
run::Checkpoints::Policy retention_of(const Config& config, const Job& job, const Outline& outline);

/// What the model gets, for a person: the samples on each side, and the outline's notes.
std::vector<std::string> summary_of(const Outline& outline);

/// Throws as `open_run` would if the folder holds other files, or a run of another job. It writes nothing.
void expect_own_folder(run::Disk& disk, const run::RunFolder& folder, const Config& config, const Outline& outline);

/// Starts a run in the folder, or takes up the one that is there. Returns nothing if that has finished, and
/// then writes only to restore a damaged model. Throws an InputError that names the difference if it is a run of
/// another job.
std::optional<OpenedRun> open_run(actors::Environment& environment, RunRequest request);

}  // namespace troupe::cluster
