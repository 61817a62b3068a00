#include <fmt/format.h>

#include "cli/trained_run.hpp"
#include "run/model_files.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/nn/detail/variable.hpp"

namespace troupe::cli {
namespace {

/// The model's tensors in f32, with any adapters merged in. Each is worked out when it is written, and not kept.
run::TensorSources merged_tensors(const nn::Module& model) {
  std::map<std::string, std::function<Tensor(const Tensor&)>> adapters;
  for (const auto& [name, variable] : detail::ModuleAccess::variables(model)) adapters[name] = variable->adapted;
  detail::drop_adapters(model);
  run::TensorSources tensors;
  for (const auto& entry : detail::ModuleAccess::variables(model)) {
    const auto copy = [variable = entry.second, adapted = adapters.at(entry.first)](const run::ByteSink& sink) {
      if (variable->stored && !adapted) return sink(variable->stored().bytes());
      const Tensor values = variable->initial(0, variable->settings->device);
      sink((adapted ? adapted(values) : values).read().bytes());
    };
    tensors[entry.first] = {"F32", entry.second->shape, copy};
  }
  return tensors;
}

/// PyTorch's BatchNorm counts its batches, and a strict load wants that count.
void add_batch_counts(run::TensorSources& tensors, Step step) {
  constexpr std::string_view statistic = "running_mean";
  const auto copy = [count = std::int64_t{step.number}](const run::ByteSink& sink) {
    sink(std::as_bytes(std::span(&count, 1)));
  };
  run::TensorSources counters;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(statistic)) continue;
    counters[name.substr(0, name.size() - statistic.size()) + "num_batches_tracked"] = {"I64", {}, copy};
  }
  tensors.merge(counters);
}

}  // namespace

void export_model(const ExportOptions& options, const TaskFactory& make_task) {
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  run.attach_to(task.model);
  run::TensorSources tensors = merged_tensors(task.model);
  add_batch_counts(tensors, run.step());
  const data::Signature signature = task.data.preparation ? task.data.preparation->signature() : data::Signature();
  const std::string origin = run::RunFolder{options.run.folder}.published().string();
  auto files = detail::files_to_publish(run.config(), signature, run.tokenizer(),
                                        detail::parse_published(run.published(), origin));
  if (!run.preparation().empty() && !files.contains("tokenizer.json")) files["preparation.json"] = run.preparation();

  make_empty_folder(options.to);
  run::write_model_files(run::real_disk(), options.to, tensors);  // First, so that a fault leaves the folder empty.
  for (const auto& [name, text] : files) run::real_disk().replace(options.to / name, run::bytes_of(text));
  fmt::println(stderr, "wrote the model of step {} to {}{}", run.step().number, options.to.string(),
               run.is_quantized() ? ", dequantized to f32" : "");
}

}  // namespace troupe::cli
