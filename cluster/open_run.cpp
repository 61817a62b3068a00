#include "cluster/open_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "cluster/job_changes.hpp"
#include "cluster/plan.hpp"
#include "run/final_model.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/error.hpp"

namespace troupe::cluster {

using namespace actors;

namespace {

void check_same_run(const RunFolder& folder, const RunRecord& now, const RunRecord& before) {
  const auto fault = mismatch(now, before);
  if (!fault) return;
  const Entries changed = earlier_values(now.job, before.job);
  const bool keeps_state = !changed.contains("optimizer.ema") && !changed.contains("optimizer.kind");
  const bool may_branch =
      !changed.empty() && keeps_state && std::ranges::all_of(std::views::keys(changed), may_change_in_branch);
  const std::string name = folder.root.string();
  throw InputError(fmt::format("{} holds a run of {}. Undo the change, or train into another folder{}", name, *fault,
                               may_branch ? fmt::format(", where --from {} goes on from this run", name) : ""));
}

/// Steps from 0 with its job would be another run than the one that its record and its log tell of.
void check_has_own_state(Disk& disk, const RunFolder& folder, const RunRecord& record) {
  if (!record.origin || has_weights(disk, folder)) return;
  throw InputError(fmt::format("{} goes on from {}, but has no checkpoint; give --from again", folder.root.string(),
                               record.origin->describe()));
}

/// Throws an InputError if the job does not fit.
Plan plan_for(const RunRequest& request) {
  MemoryBudget budget = request.budget.value_or(MemoryBudget());
  budget.workers = request.workers;
  Plan plan = choose_plan(*request.workload, request.job, budget);
  expect_fit(plan);
  return plan;
}

/// Returns the plan, if it took one to choose the micro-batch.
std::optional<Plan> settle_micro_batch(RunRequest& request, const RunRecord* resumed, Console& console) {
  std::optional<std::int64_t>& micro_batch = request.job.train.micro_batch;
  if (micro_batch) return std::nullopt;
  std::optional<Plan> plan;
  if (resumed == nullptr) plan = plan_for(request);
  micro_batch = plan ? plan->micro_batch : std::stoll(resumed->job.at("train.micro_batch"));
  request.config.set("train.micro_batch", *micro_batch);
  if (plan) console.say(fmt::format("train.micro_batch is {}, and will stay so for this run", *micro_batch));
  return plan;
}

/// Whether `choose_plan` could have made this of the job.
bool agrees(const Job::Sharding& settled, const Job::Train& train) {
  const Job::Sharding& given = train.sharding;
  return settled.settled() && (given.strategy == Job::Strategy::automatic || given.strategy == settled.strategy) &&
         (given.copies == 0 || given.copies == settled.copies) &&
         (settled.activation_budget == 0 || may_choose_recomputation(train));
}

/// A coordinator alone knows no worker's memory, and leaves the choice to the first that joins. But workers that have
/// outlived an earlier coordinator hold their state as it was sharded then.
Job::Sharding sharding_to_record(const RunRequest& request, const Plan& plan, const RunRecord* of_survivors) {
  if (request.budget) return plan.sharding;
  const bool keeps = of_survivors != nullptr && agrees(of_survivors->sharding, request.job.train);
  return keeps ? of_survivors->sharding : request.job.train.sharding;
}

void announce(const Plan& plan, const Job::Sharding& recorded, Console& console) {
  // The plan may be one without a budget, and the survivors' another.
  if (!plan.memory || (recorded.settled() && recorded != plan.sharding)) return;
  std::string line = "each worker plans " + describe(*plan.memory);
  if (plan.sharding.strategy == Job::Strategy::central) line += "; only the owners have the optimizer";
  if (recorded.strategy == Job::Strategy::automatic) line += "; less if the first to join has to shard the state";
  console.say(plan.reason.empty() ? line : fmt::format("{}; {}", line, plan.reason));
}

EarlyStopping recall_stopping(const Checkpoints& checkpoints, const Job& job, const Checkpoints::Policy& retention,
                              std::span<const Evaluation> evaluations) {
  if (!job.eval.stopping) return {};
  return {*job.eval.stopping, retention.best.value(), checkpoints.stopping_states(), evaluations};
}

/// Whether a run that finished at `end` has its model. Damaged files are set aside, and the model is made anew from the
/// checkpoint of `source` if that is intact.
bool has_model(Environment& environment, const RunFolder& folder, Step end, Step source, const FrozenTensors& frozen) {
  Disk& disk = environment.disk();
  if (model_files(disk, folder.root).empty()) return false;
  const std::vector<std::string> damaged = damaged_model_files(disk, folder, end);
  if (damaged.empty()) return true;

  const std::string fault =
      fmt::format("{} is damaged: it fails its checksum", (folder.root / damaged.front()).string());
  const Checkpoints checkpoints(disk, folder, {});
  if (checkpoints.newest_first().empty()) throw InputError(fault + ", and there is no checkpoint to restore it from");
  for (const std::string& name : damaged) {
    if (disk.size(folder.root / name)) disk.rename(folder.root / name, folder.root / (name + ".damaged"));
  }
  try {
    write_model(disk, folder, source, frozen);
    environment.console().warn(fmt::format("{}; restored it from the checkpoint of step {}", fault, source.number));
    return true;
  } catch (const CheckpointDamage&) {
    environment.console().warn(fault + "; making it again from the newest intact checkpoint");
    return false;
  }
}

}  // namespace

void check_not_foreign(Disk& disk, const RunFolder& folder) {
  std::vector files{folder.job(),    folder.log(),           folder.status(),      folder.model_digest(),
                    folder.frozen(), folder.frozen_record(), folder.preparation(), folder.published(),
                    folder.report(), folder.trace(),         folder.mistakes(),    folder.learnt()};
  for (const std::string& name : model_files(disk, folder.root)) files.push_back(folder.root / name);
  for (const auto& file : files) {
    if (!disk.size(file)) continue;
    throw InputError(fmt::format("{} is not a run folder, and a run would overwrite {}; give --out a folder of its own",
                                 folder.root.string(), file.string()));
  }
}

bool has_made_a_step(Disk& disk, const RunFolder& folder) {
  const Step logged = Log(disk, folder.log()).end_at_opening().step;
  return std::max(logged, Checkpoints(disk, folder, {}).inventory().newest) > Step();
}

bool has_weights(Disk& disk, const RunFolder& folder) {
  return !Checkpoints(disk, folder, {}).newest_first().empty() || !model_files(disk, folder.root).empty();
}

Job read_job_for(Disk& disk, const RunFolder& folder, const Config& config) {
  if (const auto before = RunRecord::read(disk, folder); before && has_made_a_step(disk, folder)) {
    config.get("edition", std::stoi(before->job.at("edition")));
  }
  const Job job = Job::read(config);
  detail::use_edition(job.edition);
  return job;
}

Checkpoints::Policy retention_of(const Config& config, const Job& job, const Outline& outline) {
  Checkpoints::Policy policy{job.checkpoint.keep};
  if (!job.checkpoint.best) return policy;
  std::vector<std::string> names;
  for (const Outline::Metric& metric : outline.metrics) {
    names.push_back(metric.name);
    if (metric.name == job.checkpoint.best) policy.best = metric;
  }
  const std::string_view key = job.eval.stopping ? "eval.stop_on" : "checkpoint.best";
  config.require(outline.valid_samples > 0, key, "no value, since there is no data to evaluate on");
  config.require(policy.best.has_value(), key, fmt::format("one of {}", fmt::join(names, ", ")));
  return policy;
}

std::vector<std::string> summary_of(const Outline& outline) {
  std::vector lines{fmt::format("{} samples to train on, and {} held out to evaluate on", outline.train_samples,
                                outline.valid_samples > 0 ? std::to_string(outline.valid_samples) : "none")};
  if (!outline.summary.empty()) lines = {outline.summary};
  lines.insert(lines.end(), outline.notes.begin(), outline.notes.end());
  return lines;
}

void expect_own_folder(Disk& disk, const RunFolder& folder, const Config& config, const Outline& outline) {
  const std::optional<RunRecord> before = RunRecord::read(disk, folder);
  if (!before) return check_not_foreign(disk, folder);
  if (!has_made_a_step(disk, folder)) return;
  RunRecord now = record_of(config, outline);
  if (const auto kept = before->job.find("train.micro_batch"); kept != before->job.end()) now.job.insert(*kept);
  check_same_run(folder, now, *before);
}

std::optional<OpenedRun> open_run(Environment& environment, RunRequest request) {
  Disk& disk = environment.disk();
  const RunFolder& folder = request.folder;
  const Checkpoints::Policy retention = retention_of(request.config, request.job, request.workload->outline());
  const std::optional<RunRecord> before = RunRecord::read(disk, folder);
  before ? check_has_own_state(disk, folder, *before) : check_not_foreign(disk, folder);
  const Log whole_log(disk, folder.log());
  const Log::End& log = whole_log.end_at_opening();
  const Checkpoints store(disk, folder, retention);
  const Checkpoints::Inventory checkpoints = store.inventory();

  // A start that never made a step binds nobody.
  const bool resuming = before && std::max(log.step, checkpoints.newest) > Step();
  std::optional<Plan> plan = settle_micro_batch(request, resuming ? &*before : nullptr, environment.console());

  RunRecord record = record_of(request.config, request.workload->outline());
  if (resuming) {
    check_same_run(folder, record, *before);
    record = *before;
  }
  record.id = before ? before->id : environment.secret();
  record.starts = before ? before->starts + 1 : 1;
  record.build = request.build;
  record.frozen = request.workload->outline().frozen_fingerprint;
  if (!request.job.train.exact) record.arithmetic.clear();

  const RunSchedule schedule(request.job, request.workload->outline());
  if (checkpoints.newest > schedule.last_step()) {
    throw InputError(fmt::format("{} has reached step {}, and the job now ends at step {}; raise train.{}",
                                 folder.root.string(), checkpoints.newest.number, schedule.last_step().number,
                                 request.job.train.steps ? "steps" : "epochs"));
  }
  const Status status = Status::read(disk, folder).value_or(Status());
  const std::vector<Evaluation> evaluations = whole_log.evaluations();
  EarlyStopping stopping = recall_stopping(store, request.job, retention, evaluations);
  const bool at_end = status.step == schedule.last_step() || stopping.ends_at(status.step);
  // The checkpoints of a run that has recorded no frozen tensors hold them all.
  const FrozenTensors frozen = resuming && before->frozen ? request.workload->frozen(request.job) : FrozenTensors();
  bool is_done = false;
  if (status.state == Status::State::finished && at_end) {
    const Step source = request.job.eval.stopping && checkpoints.best_score ? checkpoints.best : status.step;
    is_done = has_model(environment, folder, status.step, source, frozen);
  }
  if (checkpoints.newest > Step() && repair_frozen(disk, folder, frozen)) {
    environment.console().warn("the run's frozen weights were damaged or missing; restored them from the job's model");
  }
  if (is_done) return std::nullopt;

  if (checkpoints.newest == Step() && !model_files(disk, folder.root).empty()) {
    throw InputError(
        fmt::format("{} has a model but no checkpoint to go on from, and starting over would overwrite it; train into "
                    "another folder",
                    folder.root.string()));
  }
  if (checkpoints.newest == Step()) {
    for (const auto& leftover : {folder.frozen_record(), folder.frozen()}) disk.remove(leftover);
  }
  if (!plan) plan = plan_for(request);
  record.sharding = sharding_to_record(request, *plan, before && !status.workers.empty() ? &*before : nullptr);
  announce(*plan, record.sharding, environment.console());
  if (resuming && request.job.train.exact && before->build != record.build) {
    environment.console().warn("another build began this run, so it may end with other bytes than either build alone");
  }

  Run run{folder,
          request.job,
          request.config.to_toml(),
          request.workload,
          schedule,
          retention,
          record,
          log,
          checkpoints,
          std::move(stopping),
          BestScore(retention.best.value_or(request.workload->outline().metrics.at(0)), checkpoints, evaluations)};
  run.write_files(disk, record);
  for (const auto& leftover : {folder.stop_request(), folder.unsaved_mark()}) disk.remove(leftover);
  return OpenedRun{std::move(run), static_cast<int>(status.workers.size())};
}

}  // namespace troupe::cluster
