#include "cli/trained_run.hpp"

#include <fmt/format.h>

#include "actors/parcel.hpp"
#include "cluster/open_run.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/text_keys.hpp"
#include "troupe/metrics/detail/metric.hpp"
#include "troupe/models/detail/job_data.hpp"
#include "troupe/nn/fine_tuning.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::cli {
namespace {

using actors::Checkpoints;
using actors::real_disk;
using actors::RunFolder;
using actors::Status;

/// The saved job has all that `model.from` has said of the model, and the weights are the run's own.
Config job_of_trained(const RunFolder& folder) {
  if (!real_disk().size(folder.record())) throw InputError(fmt::format("{} is not a run folder", folder.root.string()));
  Config config = Config::load(folder.job());
  const bool is_prepared = real_disk().size(folder.preparation()).has_value();
  config.set(detail::trained_key, is_prepared ? absolute(folder.preparation()).string() : "");
  return config;
}

}  // namespace

TrainedRun::TrainedRun(const RunChoice& choice, const TaskFactory& make_task)
    : folder_{choice.folder}, make_task_(make_task), config_(job_of_trained(folder_)) {
  if (real_disk().size(folder_.preparation())) {
    preparation_ = detail::read_file(folder_.preparation(), detail::largest_preparation);
  }
  // A run that has been extended still has the model of its earlier end, which its checkpoints have overtaken.
  const Step newest = Checkpoints(real_disk(), folder_, {}).inventory().newest;
  const Status status = Status::read(real_disk(), folder_).value_or(Status());
  if (choice.best || (Job::read(config_).eval.stopping && best_step() > Step())) {
    load_checkpoint(best_step());
  } else if (real_disk().size(folder_.model()) && (status.state == Status::State::finished || newest == Step())) {
    step_ = status.step;
    weights_ = safetensors::load(folder_.model());
  } else {
    load_checkpoint(newest);
  }
}

Step TrainedRun::best_step() const {
  const Job job = Job::read(config_);
  if (!job.checkpoint.best) throw InputError("--best needs a run that was trained with checkpoint.best");
  const auto* const ours = detail::find_metric(*job.checkpoint.best);
  const Checkpoints::Policy policy =
      ours != nullptr ? Checkpoints::Policy{.best = Outline::Metric{*job.checkpoint.best, ours->higher_is_better}}
                      : cluster::retention_of(config_, job, task().workload(config_)->outline());
  return Checkpoints(real_disk(), folder_, policy).inventory().best;
}

void TrainedRun::load_checkpoint(Step step) {
  if (step == Step()) throw InputError(fmt::format("{} has no such checkpoint yet", folder_.root.string()));
  try {
    const actors::Bytes parcel = Checkpoints(real_disk(), folder_, {}).read(step);
    weights_ = safetensors::decode(actors::files_of(parcel).model, "the model");
    step_ = step;
  } catch (const std::exception& error) {
    throw InputError(fmt::format("cannot use the checkpoint of step {} in {}: {}", step.number, folder_.root.string(),
                                 error.what()));
  }
}

Task TrainedRun::task_of(const Config& config) const {
  Task task = make_task_(config);
  const detail::TracedTask* const traced = detail::TracedTask::of(task);
  const bool has_read_data = traced != nullptr && traced->data.train && traced->data.preparation;
  if (has_read_data && traced->data.preparation->to_json() != preparation_) {
    const std::string file = folder_.preparation().string();
    throw InputError(preparation_.empty() ? fmt::format("{} is missing", file)
                                          : fmt::format("the training data is no longer what {} describes", file));
  }
  return task;
}

Task TrainedRun::task() const { return task_of(Config::load(folder_.job())); }

detail::TracedTask TrainedRun::parts() const {
  const Task task = task_of(config_);
  const detail::TracedTask* const traced = detail::TracedTask::of(task);
  if (traced == nullptr) throw InputError("this command needs a task that is made of Troupe's own modules");
  return *traced;
}

void TrainedRun::load_into(const nn::Module& model) const {
  model.load_state(weights_);
  nn::merge_lora(model);
}

data::Tokenizer TrainedRun::tokenizer() const {
  const bool has_one = !preparation_.empty() && config_.find<std::string>("data.kind") == "text";
  return has_one ? detail::tokenizer_of(preparation_, folder_.preparation().string()) : data::Tokenizer();
}

}  // namespace troupe::cli
