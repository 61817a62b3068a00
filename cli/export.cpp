#include <fmt/format.h>

#include "cli/trained_run.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/store/safetensors.hpp"

namespace troupe::cli {
namespace {

/// PyTorch's BatchNorm counts its batches, and a strict load wants that count.
safetensors::Counters batch_counts(const NamedTensors& state, Step step) {
  constexpr std::string_view statistic = "running_mean";
  safetensors::Counters counters;
  for (const auto& [name, values] : state) {
    if (!name.ends_with(statistic)) continue;
    counters[name.substr(0, name.size() - statistic.size()) + "num_batches_tracked"] = step.number;
  }
  return counters;
}

}  // namespace

void export_model(const ExportOptions& options, const TaskFactory& make_task) {
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  run.load_into(task.model);
  const NamedTensors state = task.model.state();
  const data::Signature signature = task.data.preparation ? task.data.preparation->signature() : data::Signature();
  const std::string origin = run::RunFolder{options.run.folder}.published().string();
  auto files = detail::files_to_publish(run.config(), signature, run.tokenizer(),
                                        detail::parse_published(run.published(), origin));
  if (!run.preparation().empty() && !files.contains("tokenizer.json")) files["preparation.json"] = run.preparation();

  make_empty_folder(options.to);
  for (const auto& [name, text] : files) run::real_disk().replace(options.to / name, run::bytes_of(text));
  safetensors::save(state, options.to / "model.safetensors", batch_counts(state, run.step()));
  fmt::println(stderr, "wrote the model of step {} to {}{}", run.step().number, options.to.string(),
               run.is_quantized() ? ", dequantized to f32" : "");
}

}  // namespace troupe::cli
