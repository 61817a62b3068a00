#include "cluster/launch/branch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "cluster/job_changes.hpp"
#include "cluster/open_run.hpp"
#include "run/copy_run.hpp"
#include "run/run_path.hpp"
#include "troupe/core/error.hpp"
#include "troupe/metrics/detail/metric.hpp"
#include "troupe/optim/detail/from_config.hpp"

namespace troupe::cluster {

using namespace actors;

namespace {

bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const auto way = weakly_canonical(absolute(path)).lexically_relative(canonical(folder));
  return !way.empty() && *way.begin() != "..";
}

std::string list_checkpoints(const RunFolder& folder) {
  std::vector<std::int64_t> steps;
  for (const Step step : Checkpoints(real_disk(), folder, {}).newest_first()) steps.insert(steps.begin(), step.number);
  return fmt::format("{} has step-{}", folder.checkpoints().string(), fmt::join(steps, ", step-"));
}

/// A run keeps only its latest checkpoints, so the one that was meant has often gone.
std::string advice_on_missing(const std::filesystem::path& path) {
  const RunFolder above{path.parent_path().parent_path()};
  const bool is_near = real_disk().size(above.record()) && !Checkpoints(real_disk(), above, {}).newest_first().empty();
  return is_near ? list_checkpoints(above) : "to start from weights alone, set model.from";
}

/// The names of what the job's optimizer keeps for each tensor.
std::map<std::string, std::vector<std::string>> optimizer_state(const Entries& job, const Outline& outline) {
  std::string text;
  for (const auto& [key, value] : job) text += fmt::format("{} = {}\n", key, value);
  std::map<std::string, Shape> shapes;
  for (const auto& [name, type] : outline.model) shapes[name] = type.shape;
  const Config config = Config::parse(text);
  std::map<std::string, std::vector<std::string>> state;
  for (const auto& [name, rule] : detail::read_rules(config, shapes)) {
    state[name] = rule.optimizer->state_names();
    if (detail::read_ema(config) > 0) state[name].emplace_back("latest");
  }
  return state;
}

/// Why the state that one job has left is of no use to another, if it is not.
std::optional<std::string> obstacle(RunRecord now, const RunRecord& before, const Outline& outline) {
  Entries fixed = earlier_values(now.job, before.job);
  Entries of_optimizer = fixed;
  std::erase_if(fixed, [](const auto& entry) { return may_change_in_branch(entry.first); });
  std::erase_if(of_optimizer, [](const auto& entry) { return !entry.first.starts_with("optimizer."); });
  if (!fixed.empty()) return describe_changes(now.job, fixed);

  if (now.job.contains("optimizer.settings")) {  // A script's, of whose state only the kind is known.
    if (of_optimizer.contains("optimizer.kind")) return describe_changes(now.job, of_optimizer);
  } else if (!of_optimizer.empty()) {
    const auto kept = optimizer_state(before.job, outline);
    for (const auto& [name, needed] : optimizer_state(now.job, outline)) {
      if (needed == kept.at(name)) continue;
      return fmt::format("{}; so the optimizer needs the state [{}] for {}, and the checkpoint has [{}]",
                         describe_changes(now.job, of_optimizer), fmt::join(needed, ", "), name,
                         fmt::join(kept.at(name), ", "));
    }
  }
  now.job = before.job;
  const auto fault = mismatch(now, before);
  return fault ? std::optional("it is a run of " + *fault) : std::nullopt;
}

/// A job that would end where it begins is a slip.
void expect_steps_left(const RunFolder& source, Step step, Job job, const Outline& outline,
                       const Checkpoints::Policy& retention) {
  job.train.micro_batch = job.train.batch;  // Any will do.
  if (const Step last = Timeline(job, outline.train_samples).last_step(); last <= step) {
    throw InputError(
        fmt::format("the job ends at step {}, so it cannot go on from step {}; make it longer, as with train.{}, or "
                    "give --from an earlier checkpoint: {}",
                    last.number, step.number, job.train.steps ? "steps" : "epochs", list_checkpoints(source)));
  }
  if (!job.eval.stopping) return;
  const EarlyStopping stopping(*job.eval.stopping, retention.best.value(),
                               Checkpoints(real_disk(), source, {}).stopping_states(),
                               Log(real_disk(), source.log()).evaluations());
  if (!stopping.ends_at(step)) return;
  throw InputError(
      fmt::format("the job would stop at once, since at step {} {}; raise eval.patience, or go on from "
                  "the best checkpoint",
                  step.number, stopping.reason(step)));
}

/// The checkpoint of this step, and the best before it if the job would have kept that too.
std::vector<Step> steps_to_keep(const RunFolder& source, Step step, const Checkpoints::Policy& retention) {
  const Step best = Checkpoints(real_disk(), source, retention).inventory(step).best;
  return best > Step() && best < step ? std::vector{best, step} : std::vector{step};
}

std::string announcement(const RunRecord& record) {
  const std::string changes = describe_changes(record.job, record.origin.value().earlier);
  return fmt::format("this run goes on from {}{}{}", record.origin->describe(), changes.empty() ? "" : "; ", changes);
}

}  // namespace

Branch::Branch(BranchPoint point, RunFolder folder) : point_(std::move(point)), folder_(std::move(folder)) {
  Disk& disk = real_disk();
  const std::string given = point_.path.string();
  const RunPath found = RunPath::of(point_.path);
  source_ = found.folder;
  named_ = found.checkpoint;
  point_.path = (absolute(point_.path) / "").lexically_normal().parent_path();
  if (point_.best && named_ > Step()) {
    throw InputError("--best chooses among a run's checkpoints; give --from the run folder");
  }
  const bool is_run = disk.size(source_.record()).has_value();
  if (is_run && lies_within(folder_.root, source_.root)) {
    throw InputError(
        fmt::format("--from leaves {} as it is, so --out must be a folder outside it. To resume that "
                    "run, leave out --from",
                    source_.root.string()));
  }

  const std::optional<RunRecord> own = RunRecord::read(disk, folder_);
  is_prepared_ = own && own->origin && has_weights(disk, folder_);
  if (is_prepared_) {
    expect_same_origin(*own->origin);
  } else if (own && !own->origin && has_made_a_step(disk, folder_)) {
    throw InputError(fmt::format("{} already holds a run, which has not come from {}; give --out a new folder",
                                 folder_.root.string(), given));
  } else if (!is_run) {
    throw InputError(fmt::format("--from: {} is neither a run folder nor a checkpoint within one; {}", given,
                                 advice_on_missing(point_.path)));
  } else if (Checkpoints(disk, source_, {}).newest_first().empty()) {
    throw InputError(fmt::format("--from: {} has no checkpoint. To start from its final model, set model.from", given));
  } else if (!own) {
    check_not_foreign(disk, folder_);
  }
}

/// The old run may have been removed since, or moved, or trained further.
void Branch::expect_same_origin(const RunOrigin& origin) const {
  if (origin.path == point_.path && origin.best == point_.best) return;
  const std::optional<RunRecord> source = RunRecord::read(real_disk(), source_);
  const bool is_same_choice = named_ > Step() ? named_ == origin.step
                                              : origin.best == point_.best &&
                                                    !origin.path.ends_with(fmt::format("/step-{}", origin.step.number));
  if (source && source->id == origin.run && is_same_choice) return;
  throw InputError(
      fmt::format("{} already holds a run, which has gone on from {}. To resume it, leave out --from; or give --out a "
                  "new folder",
                  folder_.root.string(), origin.describe()));
}

/// The checkpoint that `troupe eval` would take.
Step Branch::chosen_step(const Outline& outline) const {
  if (named_ > Step()) return named_;
  const Job earlier = Job::read(Config::load(source_.job()));
  Checkpoints::Policy policy;
  if (const std::optional<std::string>& name = earlier.checkpoint.best) {
    const auto own = std::ranges::find(outline.metrics, *name, &Outline::Metric::name);
    const detail::BuiltinMetric* const builtin = detail::find_metric(*name);
    if (builtin != nullptr) policy.best = {*name, builtin->higher_is_better};
    if (own != outline.metrics.end()) policy.best = *own;
  }
  const Checkpoints::Inventory saved = Checkpoints(real_disk(), source_, policy).inventory();
  if (point_.best && saved.best == Step()) {
    throw InputError(fmt::format("--best needs a checkpoint that checkpoint.best has kept; give --from one by name: {}",
                                 list_checkpoints(source_)));
  }
  return (point_.best || earlier.eval.stopping) && saved.best > Step() ? saved.best : saved.newest;
}

/// The predecessor's record with this job's keys, and an origin that says what they were.
RunRecord Branch::revised_record(const Config& config, const Outline& outline) const {
  RunRecord record = RunRecord::read(real_disk(), predecessor()).value();
  RunRecord now = record_of(config, outline);
  now.job.emplace("train.micro_batch", record.job.at("train.micro_batch"));
  if (is_prepared_) {
    for (const auto& [key, value] : record.origin.value().earlier) record.job[key] = value;
    std::erase_if(record.job, [](const auto& entry) { return entry.second.empty(); });
  } else {
    record.origin = {.folder = canonical(source_.root), .run = record.id, .path = point_.path, .best = point_.best};
  }
  if (const auto fault = obstacle(now, record, outline)) {
    throw InputError(
        fmt::format("cannot go on from {}: {}. Undo the change, or start from the weights alone with model.from",
                    record.origin->folder, *fault));
  }
  record.origin->earlier = earlier_values(now.job, record.job);
  record.job = std::move(now.job);
  return record;
}

std::string Branch::prepare(const Config& config, const Job& job, const Outline& outline, const std::string& id) const {
  Disk& disk = real_disk();
  if (is_prepared_) {
    RunRecord record = RunRecord::read(disk, folder_).value();
    const Step reached =
        std::max(Log(disk, folder_.log()).end_at_opening().step, Checkpoints(disk, folder_, {}).inventory().newest);
    if (reached == record.origin.value().step) {  // A start that never made a step binds nobody.
      record = revised_record(config, outline);
      record.write(disk, folder_);
    }
    return announcement(record);
  }

  RunRecord record = revised_record(config, outline);
  const Checkpoints::Policy retention = retention_of(config, job, outline);
  const Step step = chosen_step(outline);
  expect_steps_left(source_, step, job, outline, retention);
  record.id = id;
  record.starts = 0;
  record.origin.value().step = step;
  try {
    copy_run(source_, steps_to_keep(source_, step, retention), folder_, record);
  } catch (const CheckpointDamage& damage) {
    throw InputError(fmt::format("{}; give --from another checkpoint: {}", damage.what(), list_checkpoints(source_)));
  }
  return announcement(record);
}

}  // namespace troupe::cluster
