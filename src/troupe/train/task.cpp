#include "troupe/train/task.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/digest.hpp"
#include "troupe/data/detail/earlier_run.hpp"
#include "troupe/data/detail/intact.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/graph/detail/node.hpp"
#include "troupe/metrics/detail/mistakes.hpp"
#include "troupe/metrics/detail/report.hpp"
#include "troupe/ops/detail/attention.hpp"
#include "troupe/ops/detail/fp8.hpp"
#include "troupe/ops/detail/normalization.hpp"
#include "troupe/ops/detail/paired.hpp"
#include "troupe/ops/detail/random.hpp"
#include "troupe/train/detail/graph_replica.hpp"
#include "troupe/train/detail/memory_needs.hpp"
#include "troupe/train/detail/sample_work.hpp"
#include "troupe/train/detail/traced_task.hpp"
#include "troupe/train/detail/tracer.hpp"

namespace troupe {
namespace detail {
namespace {

std::map<std::string, Shape> parameter_shapes(const nn::Module& model) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, parameter] : model.parameters()) shapes[name] = parameter.shape();
  return shapes;
}

void read_training(const Config& config, const nn::Module& model, Recipe& recipe) {
  const std::vector<std::string> frozen = read_matches(config, "model.freeze", names_in(recipe.variables));
  const auto is_left = [&](const std::string& name) { return !std::ranges::binary_search(frozen, name); };
  config.require(frozen.empty() || std::ranges::any_of(names_in(model.parameters()), is_left), "model.freeze",
                 "patterns that leave something to train; LoRA freezes all but its adapters by itself");
  for (const std::string& name : frozen) recipe.variables.at(name)->frozen = true;
  recipe.rules = read_rules(config, parameter_shapes(model));
  config.require(!recipe.collection || read_ema(config) == 0, "optimizer.ema",
                 "no value, since a model that learns from its own actions or answers is not averaged");
  recipe.state_dtype = read_state_dtype(config);
  recipe.schedule = read_schedule(config);
}

/// Without giving the job a default, which is for `Job::read` to do.
std::string precision_in(const Config& config) {
  return config.entries().contains("train.precision") ? config.get<std::string>("train.precision") : "f32";
}

/// BatchNorm normalises over a micro-batch, and in bf16 cuDNN draws attention's dropout for one at a time. All
/// dropout is drawn so for samples that are packed together.
bool depends_on_micro_batch(const Tensor& loss, bool in_bf16, bool is_packed) {
  return std::ranges::any_of(ancestors(std::span(&loss, 1), false), [&](const std::shared_ptr<Node>& node) {
    const auto* const attention = as<Attention>(node->op);
    if (attention != nullptr) return (in_bf16 || is_packed) && attention->settings.dropout > 0;
    return as<BatchNorm>(node->op) != nullptr || as<Paired>(node->op) != nullptr ||
           (is_packed && as<Random>(node->op) != nullptr);
  });
}

std::vector<std::string> notes_on(const data::Splits& data) {
  std::vector<std::string> notes = data.train->notes();
  if (data.preparation) notes.insert(notes.begin(), data.preparation->summary());
  if (data.valid && data.valid != data.train) {
    for (const std::string& note : data.valid->notes()) notes.push_back("in the validation data: " + note);
  }
  std::erase(notes, "");
  return notes;
}

std::vector<std::string> figures_of(const Output& output, const Collection* collection) {
  constexpr std::array taken{"event",     "step",    "epoch",   "time",    "loss",        "lr",
                             "grad_norm", "samples", "workers", "skipped", "micro_batch", "worker"};
  std::vector<std::string> names;
  for (const auto& [name, values] : output.figures) {
    const bool is_word = !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos;
    const bool is_free = std::ranges::count(taken, name) + std::ranges::count(names, name) == 0 &&
                         (collection == nullptr || std::ranges::count(collection->figures, name) == 0);
    if (!is_word || !is_free || !values.defined() || values.size() == 0 || std::ssize(names) == Scalars::most_figures) {
      throw InputError(
          fmt::format("the task's output has the figure {:?}; expected at most {} tensors with values, each under a "
                      "name of small letters, digits and underscores that a step of the log does not have yet",
                      name, Scalars::most_figures));
    }
    names.push_back(name);
  }
  return names;
}

void add_collection(Outline& outline, const Collection& collection) {
  outline.metrics = collection.metrics;
  outline.figures.insert(outline.figures.end(), collection.figures.begin(), collection.figures.end());
  outline.summary = collection.summary;
  outline.held_out = collection.held_out;
  outline.most_sharded = collection.most_sharded;
}

/// Drawn values follow from the job's seed, so they are left out.
std::uint64_t frozen_fingerprint(const Recipe& recipe) {
  std::uint64_t key = 0;
  for (const auto& [name, variable] : recipe.variables) {
    if (!variable->is_frozen_parameter() || (!variable->given.defined() && !variable->stored)) continue;
    const std::uint64_t values =
        variable->stored ? variable->stored_digest() : content_digest(variable->given.read().bytes());
    key = derive(derive(key, name), values);
  }
  return key;
}

FrozenTensor frozen_tensor(const std::shared_ptr<Variable>& variable, std::uint64_t seed) {
  if (variable->stored_bytes) return {variable->stored_dtype, variable->shape, variable->stored_bytes};
  return {"F32", variable->shape, [variable, seed] {
            const HostTensor values =
                variable->stored ? variable->stored() : variable->initial(seed, Device::cpu()).read();
            return std::vector(values.bytes().begin(), values.bytes().end());
          }};
}

class TracedWorkload final : public Workload {
 public:
  TracedWorkload(std::shared_ptr<const Recipe> recipe, const Config& config, const std::string& published)
      : outline_(outline_of(*recipe)), recipe_(std::move(recipe)), config_(config) {
    outline_.published = published;
    outline_.micro_batch_matters = recipe_->micro_batch_matters;
    const auto keys = config.entries();
    if (keys.contains("model.new"))
      outline_.notes.push_back("not loaded from model.from, but drawn anew: " + keys.at("model.new"));
    if (!recipe_->quantized && precision_in(config) == "fp8") {
      const std::size_t count = choose_fp8_products(trace_example(*recipe_, 2, true, DType::bf16).loss).size();
      if (count > 0)
        outline_.notes.push_back(
            fmt::format("{} matrix products of the forward pass are in FP8, with their gradients", count));
    }
  }

  const Outline& outline() const override { return outline_; }
  const data::Splits* data() const override { return &recipe_->data; }

  /// Only samples that were read from files can come again in another job.
  std::string learnt() const override {
    return recipe_->data.train && recipe_->data.preparation ? record_of_learnt(config_, *recipe_->data.train) : "";
  }

  std::unique_ptr<Replica> make_replica(const Job& job, const ReplicaOptions& options) const override {
    if (options.training) refuse_if_quantized();
    return make_graph_replica(recipe_, job, options);
  }

  std::optional<MemoryNeeds> memory(const Job& job, int buffers) const override {
    refuse_if_quantized();
    return memory_needs(recipe_, job, buffers);
  }

  SampleWork work(const Job& job) const override {
    if (recipe_->collection) return {.environment_steps = recipe_->collection->environment_steps};
    return sample_work(*recipe_, job.train.micro_batch.value());
  }

  std::map<std::string, FrozenTensor> frozen(const Job& job) const override {
    std::map<std::string, FrozenTensor> tensors;
    for (const auto& [name, variable] : recipe_->variables) {
      if (variable->is_frozen_parameter()) tensors[name] = frozen_tensor(variable, job.seed);
    }
    return tensors;
  }

  std::map<std::string, double> report(const Tally& tally) const override {
    if (!recipe_->collection) return values_of(recipe_->metrics, tally);
    std::map<std::string, double> means;
    for (const auto& [name, sums] : tally.sums) means[name] = sums.at(0) / static_cast<double>(tally.samples);
    return means;
  }

  std::map<std::string, CountTable> tables(const Tally& tally) const override {
    return tables_of(recipe_->metrics, tally);
  }

 private:
  void refuse_if_quantized() const {
    if (recipe_->quantized)
      throw InputError("a quantized model cannot be trained; train in floats, with `fake_quantize`");
  }

  Outline outline_;
  std::shared_ptr<const Recipe> recipe_;
  Config config_;
};

}  // namespace

void read_sample_types(Recipe& recipe) {
  const data::Splits& data = recipe.data;
  if (!data.train || data.train->size() == 0) throw InputError("the task has no samples to train on");
  if (recipe.collection) {
    recipe.input = recipe.collection->input;
    recipe.target = recipe.collection->target;
    return;
  }
  const data::Sample first = first_intact(*data.train);
  recipe.input = first.input.type();
  recipe.target = first.target.type();
  if (!data.valid || data.valid->size() == 0) return;
  const data::Sample other = first_intact(*data.valid);
  if (other.input.type() != recipe.input || other.target.type() != recipe.target) {
    throw InputError(fmt::format("a training sample is {} with the target {}, but a validation sample is {} with {}",
                                 to_string(recipe.input), to_string(recipe.target), to_string(other.input.type()),
                                 to_string(other.target.type())));
  }
}

Outline outline_of(const Recipe& recipe) {
  const data::Splits& data = recipe.data;
  Outline outline{.train_samples = data.train->size(),
                  .valid_samples = data.valid ? data.valid->size() : 0,
                  .data_fingerprint = derive(data.train->fingerprint(), data.valid ? data.valid->fingerprint() : 0)};
  for (const auto& [name, variable] : recipe.variables) outline.model[name] = {DType::f32, variable->shape};
  outline.frozen_fingerprint = frozen_fingerprint(recipe);
  for (const Metric& metric : recipe.metrics) {
    if (is_one_number(metric)) outline.metrics.push_back({metric.name, metric.higher_is_better});
  }
  if (data.preparation) {
    outline.preparation = data.preparation->to_json();
    outline.classes = data.preparation->signature().classes;
  }
  outline.notes = notes_on(data);
  outline.prompts = recipe.prompts.texts;
  outline.figures = recipe.figures;
  if (recipe.collection) add_collection(outline, *recipe.collection);
  return outline;
}

Task TracedTask::with_prompts(Task task, EvalPrompts prompts) {
  const auto traced = std::make_shared<TracedTask>(*task.traced_);
  traced->prompts = std::move(prompts);
  task.traced_ = traced;
  return task;
}

Task TracedTask::with_collection(Task task, Collection collection) {
  const auto traced = std::make_shared<TracedTask>(*task.traced_);
  traced->collection = std::make_shared<Collection>(std::move(collection));
  task.traced_ = traced;
  return task;
}

Task TracedTask::with_packing(Task task, BatchPacking packing) {
  const auto traced = std::make_shared<TracedTask>(*task.traced_);
  traced->packing = std::move(packing);
  task.traced_ = traced;
  return task;
}

std::shared_ptr<const Recipe> TracedTask::recipe(const Config& config) const {
  Recipe recipe{.variables = ModuleAccess::variables(model),
                .forward = forward,
                .data = data,
                .packing = packing,
                .prompts = prompts,
                .collection = collection};
  recipe.quantized =
      std::erase_if(recipe.variables, [](const auto& entry) { return entry.second->quantized.has_value(); }) > 0;
  if (!recipe.quantized) read_training(config, model, recipe);
  read_sample_types(recipe);
  if (!recipe.quantized) {
    const bool in_bf16 = precision_in(config) != "f32";
    const Output example = trace_example(recipe, 2, true);
    recipe.micro_batch_matters = depends_on_micro_batch(example.loss, in_bf16, static_cast<bool>(packing));
    recipe.figures = figures_of(example, collection.get());
  }
  const auto evaluated = [&](std::int64_t samples) { return trace_example(recipe, samples, false); };
  if (!collection) recipe.metrics = read_metrics(config, evaluated, metrics);
  if (const auto mistakes = collection ? std::nullopt : mistakes_metric(evaluated)) recipe.metrics.push_back(*mistakes);
  return std::make_shared<Recipe>(std::move(recipe));
}

std::unique_ptr<Workload> TracedTask::workload(const Config& config) const {
  return std::make_unique<TracedWorkload>(recipe(config), config, ModuleAccess::tree(model).published);
}

}  // namespace detail

std::shared_ptr<const detail::TracedTask> Task::traced(const nn::Module& model, data::Splits data,
                                                       std::function<Output(const Batch&)> forward,
                                                       std::vector<Metric> metrics) {
  return std::make_shared<detail::TracedTask>(model, std::move(data), std::move(forward), std::move(metrics));
}

std::unique_ptr<Workload> Task::workload(const Config& config) const {
  return traced_ ? traced_->workload(config) : make_workload_(config);
}

}  // namespace troupe
