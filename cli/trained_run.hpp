#pragma once

#include "cli/using.hpp"
#include "run/run_folder.hpp"
#include "troupe/core/quantized.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/nn/detail/saved_tensors.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::cli {

/// A run folder, a checkpoint in it, or a folder that `troupe quantize` has made, for the commands that use its model.
class TrainedRun {
 public:
  TrainedRun(const RunChoice& choice, const TaskFactory& make_task);

  static bool is_at(const std::filesystem::path& path);

  const run::RunFolder& folder() const { return folder_; }
  const Config& config() const { return config_; }
  Step step() const { return step_; }
  bool is_quantized() const { return !quantized_.quantized.empty(); }

  /// All but these tensors of a model that is not quantized, for a replica of a program's own making.
  NamedTensors weights(const std::map<std::string, FrozenTensor>& without) const;

  /// The run's task as it was trained, which needs its data and any model that it started from.
  Task task(const std::vector<std::string>& overrides = {}) const;

  /// Throws an InputError unless this is the data that the run was trained and evaluated on. Other data is split
  /// otherwise, so a score on it may count samples that the model has learnt.
  void expect_own_data(const Outline& outline) const;

  /// The run's task with its preparation, which may be null, and perhaps no samples.
  detail::TracedTask parts() const;

  /// Gives the weights to a model of the run's job. Unless they are quantized, each is read only when it is used, and
  /// any adapters stay apart.
  void attach_to(const nn::Module& model) const;

  /// The same, but it reads them now, merges any adapters into them, and drops DPO's reference.
  void load_into(const nn::Module& model) const;

  /// The text of preparation.json; empty if the run has none.
  const std::string& preparation() const { return preparation_; }

  /// The text of published.json; empty if the run has none.
  std::string published() const;

  /// That of a run on text or conversations, or else bytes.
  data::Tokenizer tokenizer() const;

  /// Fills an empty folder with this run's job and preparation, and these weights in place of its own.
  void write_quantized(const QuantizedState& weights, const std::filesystem::path& to) const;

 private:
  Task task_of(const Config& config) const;
  Step best_step() const;
  void load_final_model(Step end, Step newest);
  std::optional<std::string> try_checkpoint(Step step);
  void load_checkpoint(Step step);
  void load_newest_intact();
  void add_frozen();
  void load_quantized();

  run::RunFolder folder_;
  TaskFactory make_task_;
  Config config_;
  std::string preparation_;
  std::optional<std::uint64_t> data_fingerprint_;  ///< Troupe 0.1 left it out of a quantized folder.
  Step step_;
  std::map<std::string, std::string> tensor_types_;  ///< As run.json lists them.
  detail::SavedTensors saved_;
  QuantizedState quantized_;
};

/// Makes the folder that a command's --to names. Throws an InputError if it has anything in it.
void make_empty_folder(const std::filesystem::path& folder);

}  // namespace troupe::cli
