#include "cli/trained_run.hpp"

#include <fmt/format.h>

#include "cluster/open_run.hpp"
#include "run/final_model.hpp"
#include "run/run_path.hpp"
#include "troupe/core/detail/edition.hpp"
#include "troupe/core/detail/file.hpp"
#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/run_link.hpp"
#include "troupe/jobs/builtin.hpp"
#include "troupe/jobs/detail/frozen_weights.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/metrics/detail/metric.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/nn/fine_tuning.hpp"
#include "troupe/nn/quantization.hpp"
#include "troupe/store/quantized_files.hpp"

namespace troupe::cli {
namespace {

using run::Checkpoints;
using run::real_disk;
using run::RunFolder;
using run::RunPath;
using run::Status;

constexpr int quantized_format = 1;

bool is_run(const RunFolder& folder) { return real_disk().size(folder.record()).has_value(); }

/// It also has this process follow the job's edition. The first did not name itself.
Config saved_job(const RunFolder& folder, const std::vector<std::string>& overrides = {}) {
  const Config config = Config::load(folder.job(), overrides);
  detail::use_edition(config.get("edition", 1));
  return config;
}

/// The saved job has all that `model.from` has said of the model, and the weights are the run's own.
Config job_of_trained(const RunFolder& folder) {
  if (!TrainedRun::is_at(folder.root)) throw InputError(fmt::format("{} is not a run folder", folder.root.string()));
  Config config = saved_job(folder);
  const bool is_prepared = real_disk().size(folder.preparation()).has_value();
  config.set(detail::trained_key, is_prepared ? absolute(folder.preparation()).string() : "");
  return config;
}

/// Otherwise `troupe` would ask for a key in a job that is not its own.
void expect_own_model(const Config& config, const RunFolder& folder, const TaskFactory& make_task) {
  const auto* const function = make_task.target<decltype(&jobs::builtin_task)>();
  if (function == nullptr || *function != &jobs::builtin_task || config.entries().contains("model.kind") ||
      config.entries().contains("data.name"))
    return;
  throw InputError(fmt::format("{} was trained by a program with a model of its own; give the command to that program",
                               folder.root.string()));
}

}  // namespace

bool TrainedRun::is_at(const std::filesystem::path& path) {
  const RunFolder folder = RunPath::of(path).folder;
  return is_run(folder) || real_disk().size(folder.quantized_record());
}

TrainedRun::TrainedRun(const RunChoice& choice, const TaskFactory& make_task)
    : folder_(RunPath::of(choice.folder).folder), make_task_(make_task), config_(job_of_trained(folder_)) {
  expect_own_model(config_, folder_, make_task);
  if (real_disk().size(folder_.preparation())) {
    preparation_ = detail::read_file(folder_.preparation(), detail::largest_preparation);
  }
  if (!is_run(folder_)) {
    if (choice.best) throw InputError("a quantized model has no checkpoints; give --best to `troupe quantize`");
    load_quantized();
    return;
  }
  const run::RunRecord record = run::RunRecord::read(real_disk(), folder_).value();
  data_fingerprint_ = record.data;
  tensor_types_ = record.model;
  // A run that has been extended still has the model of its earlier end, which its checkpoints have overtaken.
  const Step newest = Checkpoints(real_disk(), folder_, {}).inventory().newest;
  const Status status = Status::read(real_disk(), folder_).value_or(Status());
  const bool has_model = !run::model_files(real_disk(), folder_.root).empty();
  if (const Step named = RunPath::of(choice.folder).checkpoint; named > Step()) {
    if (choice.best) throw InputError("--best chooses among a run's checkpoints; give it the run folder");
    load_checkpoint(named);
  } else if (choice.best || (Job::read(config_).eval.stopping && best_step() > Step())) {
    load_checkpoint(best_step());
  } else if (has_model && (status.state == Status::State::finished || newest == Step())) {
    load_final_model(status.step, newest);
  } else {
    load_newest_intact();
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

/// A damaged one stays where it is, since these commands only read a run.
void TrainedRun::load_final_model(Step end, Step newest) {
  const std::vector<std::string> damaged = run::damaged_model_files(real_disk(), folder_, end);
  if (damaged.empty()) {
    saved_ = detail::saved_tensors(safetensors::Weights(folder_.root));
    step_ = end;
    return;
  }
  const std::string name = (folder_.root / damaged.front()).string();
  if (newest == Step()) {
    throw InputError(
        fmt::format("{} is damaged: it fails its checksum, and there is no checkpoint to use instead", name));
  }
  fmt::println(stderr,
               "warning: {} is damaged: it fails its checksum; using the last checkpoint, from which the run's "
               "`train` command restores it",
               name);
  load_newest_intact();
}

/// Returns what is wrong with a damaged one. Any other fault is thrown.
std::optional<std::string> TrainedRun::try_checkpoint(Step step) {
  try {
    const auto file = Checkpoints(real_disk(), folder_, {}).verified(step, run::StateFile::model);
    saved_ = detail::saved_tensors(safetensors::Weights(file));
    add_frozen();
    step_ = step;
    return std::nullopt;
  } catch (const run::CheckpointDamage& damage) {
    return fmt::format("cannot use the checkpoint of step {} in {}: {}", step.number, folder_.root.string(),
                       damage.what());
  }
}

void TrainedRun::add_frozen() {
  detail::add_frozen_tensors(saved_, folder_.root);
  if (!real_disk().size(folder_.frozen_record()) && saved_.size() < tensor_types_.size()) {
    detail::refuse_frozen_tensors(folder_.root, "frozen.json is missing");
  }
}

void TrainedRun::load_checkpoint(Step step) {
  if (step == Step()) throw InputError(fmt::format("{} has no best checkpoint yet", folder_.root.string()));
  if (const auto damage = try_checkpoint(step)) throw InputError(*damage);
}

/// As a resumed job does, but a damaged checkpoint stays where it is.
void TrainedRun::load_newest_intact() {
  const std::vector<Step> steps = Checkpoints(real_disk(), folder_, {}).newest_first();
  if (steps.empty()) throw InputError(fmt::format("{} has no checkpoint yet", folder_.root.string()));
  for (const Step step : std::span(steps).first(steps.size() - 1)) {
    const auto damage = try_checkpoint(step);
    if (!damage) return;
    fmt::println(stderr, "warning: {}; trying the one before", *damage);
  }
  load_checkpoint(steps.back());
}

void TrainedRun::load_quantized() {
  const detail::Json record = detail::read_json(folder_.quantized_record(), 4096);
  const detail::Json& step = detail::member(record, "step");
  if (detail::member(record, "format") != quantized_format || !step.is_number_unsigned()) {
    throw InputError(fmt::format("{} is damaged, or not of format {}, which this version of Troupe reads",
                                 folder_.quantized_record().string(), quantized_format));
  }
  step_ = {step.get<std::int64_t>()};
  if (const detail::Json& data = detail::member(record, "data"); data.is_number_unsigned()) {
    data_fingerprint_ = data.get<std::uint64_t>();
  }
  const std::string name = folder_.model().string();
  if (!run::damaged_model_files(real_disk(), folder_, step_).empty()) {
    throw InputError(fmt::format("{} is damaged: it fails its checksum; quantize the run again", name));
  }
  quantized_ = safetensors::load_quantized(folder_.model());
  if (!is_quantized()) throw InputError(fmt::format("{} holds no quantized tensor", name));
}

void TrainedRun::write_quantized(const QuantizedState& weights, const std::filesystem::path& to) const {
  const RunFolder folder{to};
  real_disk().replace(folder.job(), real_disk().read_all(folder_.job()));
  if (!preparation_.empty()) real_disk().replace(folder.preparation(), run::bytes_of(preparation_));
  if (const std::string text = published(); !text.empty()) {
    real_disk().replace(folder.published(), run::bytes_of(text));
  }
  run::write_model_file(real_disk(), folder, safetensors::encode_quantized(weights));
  detail::link_to_run(folder_.root, to);
  // Last, so that a folder which has it is whole.
  detail::Json record{{"format", quantized_format}, {"step", step_.number}};
  if (data_fingerprint_) record["data"] = *data_fingerprint_;
  real_disk().replace(folder.quantized_record(), run::bytes_of(record.dump() + "\n"));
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

Task TrainedRun::task(const std::vector<std::string>& overrides) const {
  return task_of(saved_job(folder_, overrides));
}

void TrainedRun::expect_own_data(const Outline& outline) const {
  if (!data_fingerprint_) {
    fmt::println(stderr, "warning: this folder does not record its data, so the score holds only if that is unchanged");
  } else if (*data_fingerprint_ != outline.data_fingerprint) {
    throw InputError("the job's data has changed since this run was trained");
  }
}

detail::TracedTask TrainedRun::parts() const {
  const Task task = task_of(config_);
  const detail::TracedTask* const traced = detail::TracedTask::of(task);
  if (traced == nullptr) throw InputError("this command needs a task that is made of Troupe's own modules");
  return *traced;
}

NamedTensors TrainedRun::weights(const std::map<std::string, FrozenTensor>& without) const {
  NamedTensors tensors;
  for (const auto& [name, saved] : saved_) {
    if (without.contains(name)) continue;
    const auto& [dtype, shape, file] = saved.entry;
    tensors.try_emplace(name, detail::type_of({name, dtype, shape}, file.string()), saved.bytes());
  }
  return tensors;
}

void TrainedRun::attach_to(const nn::Module& model) const {
  if (is_quantized()) {
    detail::drop_reference(model);
    detail::drop_adapters(model);  // They were merged before it was quantized.
    nn::load_quantized(model, quantized_);
    return;
  }
  detail::SavedTensors tensors = saved_;
  for (auto& [name, tensor] : tensors) tensor.must_be_finite = false;  // A program may have frozen a mask of -inf.
  detail::load_tensors(model, std::move(tensors), {}, {});
}

void TrainedRun::load_into(const nn::Module& model) const {
  attach_to(model);
  if (is_quantized()) return;
  detail::drop_reference(model);
  for (const auto& [name, variable] : detail::ModuleAccess::variables(model)) variable->give(variable->value());
  nn::merge_lora(model);
}

std::string TrainedRun::published() const {
  if (!real_disk().size(folder_.published())) return {};
  return detail::read_file(folder_.published(), detail::largest_preparation);
}

data::Tokenizer TrainedRun::tokenizer() const {
  const bool has_text = config_.find<std::string>("data.kind") == "text" || detail::has_conversations(config_);
  if (preparation_.empty() || !has_text) return {};
  return *detail::load_preparation(folder_.preparation())->tokenizer();
}

void make_empty_folder(const std::filesystem::path& folder) {
  std::error_code fault;
  std::filesystem::create_directories(folder, fault);
  if (!fault && std::filesystem::is_empty(folder, fault)) return;
  throw InputError(fmt::format("cannot write to {}: {}", folder.string(),
                               fault ? fault.message() : "it is not empty; give --to a new folder"));
}

}  // namespace troupe::cli
