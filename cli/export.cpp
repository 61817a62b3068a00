#include <fmt/format.h>

#include "cli/trained_run.hpp"
#include "run/model_files.hpp"
#include "run/run_path.hpp"
#include "troupe/core/detail/hash.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/data/detail/chat/chat_format.hpp"
#include "troupe/data/detail/chat/keys.hpp"
#include "troupe/data/detail/run_link.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/gguf/gguf.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/jobs/detail/published_files.hpp"
#include "troupe/jobs/detail/published_head.hpp"
#include "troupe/nn/detail/reference.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/optim/detail/rounding.hpp"
#include "troupe/store/detail/floats.hpp"

namespace troupe::cli {
namespace {

using detail::ModuleAccess;
using detail::SavedTensors;
using detail::Variable;

HostTensor values_of(const Variable& variable) {
  return variable.stored ? variable.stored() : variable.initial(0, Device::cpu()).read();
}

/// An adapter changes most weights by less than a step of bf16, which rounding to the nearest would take away again.
Tensor rounded_without_bias(const Tensor& merged, const std::string& name) {
  const Tensor zero = zeros({}, {merged.device(), DType::i32});
  const detail::RoundingWords words(detail::derive(0, name), zero, zero);
  return cast(detail::round_stochastically(merged, words.at(0, merged.shape()), 0), DType::f32);
}

/// The model's tensors with any adapters merged in, each worked out when it is read. Only one that was not trained has
/// `bytes`.
SavedTensors merged_tensors(const nn::Module& model, const Config& config, bool for_bf16) {
  detail::drop_reference(model);
  const std::vector<std::string> frozen = detail::read_words(config, "model.freeze");
  std::map<std::string, std::optional<detail::Adapter>> adapters;
  for (const auto& [name, variable] : ModuleAccess::variables(model)) adapters[name] = variable->adapter;
  detail::drop_adapters(model);
  SavedTensors tensors;
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    const auto read = [name, for_bf16, own = variable, adapter = adapters.at(name)] {
      if (!adapter) return values_of(*own);
      const Tensor merged =
          adapter->added_to(Tensor(values_of(*own)), Tensor(values_of(*adapter->a)), Tensor(values_of(*adapter->b)));
      return (for_bf16 ? rounded_without_bias(merged, name) : merged).read();
    };
    tensors[name] = {name, {variable->stored_bytes ? variable->stored_dtype : "F32", variable->shape}, read};
    if (!adapters.at(name) && (variable->frozen || detail::matches(frozen, name)))
      tensors[name].bytes = variable->stored_bytes;
  }
  return tensors;
}

run::TensorSource in_dtype(const detail::SavedTensor& tensor, const std::string& dtype) {
  const auto copy = [tensor, dtype](const run::ByteSink& sink) {
    if (tensor.bytes && tensor.entry.dtype == dtype) return sink(tensor.bytes());
    const HostTensor values = tensor.read();
    if (dtype == "F32") return sink(values.bytes());
    std::vector<std::uint16_t> narrow(values.type().size());
    std::ranges::transform(values.values<float>(), narrow.begin(),
                           dtype == "F16" ? detail::f16_bits : detail::bf16_bits);
    const auto bytes = std::as_bytes(std::span(narrow));
    if (!detail::is_all_finite(dtype, bytes) && detail::is_all_finite("F32", values.bytes())) {
      throw InputError(
          fmt::format("\"{}\" has a value that is too large for {}; give another --dtype", tensor.name, dtype));
    }
    sink(bytes);
  };
  return {dtype, tensor.entry.shape, copy};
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

/// What is exported, in any format.
struct Export {
  const TrainedRun& run;
  const ExportOptions& options;
  nn::Module model;
  const data::Preparation* preparation;  ///< May be null.
  detail::PublishedFiles files;

  bool is_classifier() const { return detail::is_transformers_classifier(run.config()); }

  SavedTensors with_published_head(SavedTensors tensors) const {
    if (is_classifier() && preparation != nullptr)
      detail::export_head(tensors, detail::classifier_head(run.config()), preparation->signature());
    return tensors;
  }

  /// As safetensors spells the one that was asked for; empty if none was.
  std::string dtype() const {
    if (options.dtype == "q8_0") throw InputError("--dtype q8_0 needs --format gguf");
    std::string spelt = options.dtype;
    std::ranges::transform(spelt, spelt.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
    return spelt;
  }

  /// After the weights, so that a fault in those leaves the folder empty.
  void write_files() const {
    for (const auto& [name, text] : files) run::real_disk().replace(options.to / name, run::bytes_of(text));
  }
};

void write_transformers(Export& what) {
  const std::string published = detail::published_dtype(what.files);
  const bool is_as_published = what.dtype().empty() && !published.empty();
  const std::string dtype = is_as_published ? published : what.dtype().empty() ? "F32" : what.dtype();
  run::TensorSources tensors;
  for (const auto& [name, tensor] :
       what.with_published_head(merged_tensors(what.model, what.run.config(), dtype == "BF16"))) {
    tensors[name] = in_dtype(tensor, is_as_published && tensor.bytes ? tensor.entry.dtype : dtype);
  }
  add_batch_counts(tensors, what.run.step());
  if (!published.empty() || dtype != "F32") detail::declare_dtype(what.files, dtype);
  if (!what.run.preparation().empty() && (what.is_classifier() || !what.files.contains("tokenizer.json")))
    what.files["preparation.json"] = what.run.preparation();

  make_empty_folder(what.options.to);
  run::write_model_files(run::real_disk(), what.options.to, tensors);
  what.write_files();
}

void write_peft(Export& what) {
  if (what.run.is_quantized())
    throw InputError("--format peft: a quantized model's adapters are merged; export its run");
  const detail::PeftAdapter adapter = detail::peft_adapter_of(what.run.config(), what.model);
  const auto variables = ModuleAccess::variables(what.model);
  SavedTensors own;
  for (const std::string& name : adapter.tensors) {
    const auto& variable = variables.at(name);
    own[name] = {name, {"F32", variable->shape}, [variable] { return values_of(*variable); }};
  }
  run::TensorSources tensors;
  for (const auto& [name, tensor] : what.with_published_head(own))
    tensors[std::string(detail::peft_prefix) + name] = in_dtype(tensor, what.dtype().empty() ? "F32" : what.dtype());
  what.files.erase("config.json");  // With it, transformers would take the folder for a whole model.
  what.files[std::string(detail::peft_config_name)] = adapter.config;

  make_empty_folder(what.options.to);
  run::write_tensor_file(run::real_disk(), what.options.to / detail::peft_weights_name, tensors);
  what.write_files();
}

void write_gguf(const Export& what) {
  if (what.is_classifier() || !what.files.contains("tokenizer.json"))
    throw InputError("--format gguf is only for language models");
  const SavedTensors tensors = merged_tensors(what.model, what.run.config(), what.options.dtype == "bf16");
  make_empty_folder(what.options.to);
  detail::write_gguf(what.options.to / "model.gguf", what.files, tensors,
                     what.options.dtype.empty() ? "f16" : what.options.dtype);
}

detail::PublishedFiles files_of(const TrainedRun& run, const RunChoice& choice, const data::Preparation* preparation) {
  const std::string origin = run::RunFolder{choice.folder}.published().string();
  const bool has_tokenizer = preparation != nullptr && preparation->tokenizer() != nullptr;
  const detail::PublishedFiles files = detail::files_to_publish(
      run.config(), preparation != nullptr ? preparation->signature() : data::Signature(),
      has_tokenizer ? *preparation->tokenizer() : data::Tokenizer(), detail::parse_published(run.published(), origin));
  const detail::ChatFormat* const chat = preparation != nullptr ? detail::chat_format_of(*preparation) : nullptr;
  return chat != nullptr ? chat->publish(files) : files;
}

}  // namespace

void export_model(const ExportOptions& options, const TaskFactory& make_task) {
  const TrainedRun run(options.run, make_task);
  const detail::TracedTask task = run.parts();
  run.attach_to(task.model);
  const data::Preparation* const preparation = task.data.preparation.get();
  Export what{run, options, task.model, preparation, files_of(run, options.run, preparation)};
  if (options.format == "peft") {
    write_peft(what);
  } else if (options.format == "gguf") {
    write_gguf(what);
  } else {
    write_transformers(what);
  }
  if (options.format != "gguf") detail::link_to_run(run::RunPath::of(options.run.folder).folder.root, options.to);
  fmt::println(stderr, "wrote the {} of step {} to {}{}", options.format == "peft" ? "adapter" : "model",
               run.step().number, options.to.string(), run.is_quantized() ? ", dequantized" : "");
}

}  // namespace troupe::cli
