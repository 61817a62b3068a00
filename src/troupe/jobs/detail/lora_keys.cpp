#include "troupe/jobs/detail/lora_keys.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/nn/fine_tuning.hpp"

namespace troupe::detail {
namespace {

/// Patterns, or PEFT's names for targets: the end of a layer's name, and "all-linear".
std::vector<std::string> read_targets(const Config& config, std::span<const std::string> names,
                                      const std::string& blocks) {
  constexpr std::string_view key = "lora.match";
  const auto covers_any = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches(std::span(&pattern, 1), name); });
  };
  std::vector<std::string> patterns = read_words(config, key);
  if (patterns.empty() && !blocks.empty()) patterns = {blocks};
  config.require(!patterns.empty(), key, R"(the matrices to adapt, as in ["hidden.*"])");
  for (std::string& pattern : patterns) {
    const std::string sign = pattern.starts_with('!') ? "!" : "";
    const std::string word = pattern.substr(sign.size());
    if (word == "all-linear" && !blocks.empty()) pattern = sign + blocks;
    if (!covers_any(word) && covers_any("*." + word)) pattern = fmt::format("{}*.{}", sign, word);
  }
  require_matching(config, key, patterns, names);
  return patterns;
}

/// Those of the model's tensors that the adapter's file has.
void load_adapter(const nn::Module& model, const SavedTensors& tensors) {
  std::vector<std::string> others;
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    if (!tensors.contains(name) && name.find(".lora_") == std::string::npos) others.push_back(name);
  }
  load_tensors(model, tensors, others, {});
}

void read_lora(const Config& config, const nn::Module& model, const LoraContext& context) {
  const bool is_loaded = config.find<std::string>("lora.from").has_value();
  const SavedTensors saved = is_loaded && (context.reads_files || !config.find<std::int64_t>("lora.rank"))
                                 ? adopt_peft_adapter(config, model, config.path("lora.from"))
                                 : SavedTensors();
  if (is_loaded) config.holds<std::string>("lora.fingerprint");  // Asked for, so that it is no unknown key.
  if (!config.find<std::int64_t>("lora.rank")) return;
  const auto parameters = model.parameters();
  const std::vector<std::string> names = names_in(parameters);
  const std::int64_t rank = read_size(config, "lora.rank", 0);
  const double alpha = read_non_negative(config, "lora.alpha", static_cast<double>(rank));
  const double dropout = config.find<double>("lora.dropout") ? read_fraction(config, "lora.dropout", 0) : 0;
  nn::add_lora(model, {read_targets(config, names, context.blocks), rank, alpha, context.transposed, dropout});
  const std::vector<std::string> trained = read_patterns(config, "lora.train", names);
  for (const auto& [name, parameter] : parameters)
    parameter.freeze(!matches(context.fresh, name) && !matches(trained, name));
  if (!saved.empty()) load_adapter(model, saved);
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    if (variable->adapter) variable->adapter->is_loaded = is_loaded;
  }
}

/// The embedding and the head stay as they are: their errors would go straight into the logits.
void read_packing(const Config& config, const nn::Module& model, const std::string& blocks) {
  struct Row {
    std::string_view name;
    Packing packing;
  };
  static constexpr Row rows[] = {{"nf4", Packing::nf4}, {"int8", Packing::int8}, {"fp8", Packing::fp8}};
  constexpr std::string_view key = "model.quantize";
  if (blocks.empty() || !config.find<std::string>(key)) return;
  const Packing packing = read_row(config, key, rows).packing;
  const std::vector<std::string> frozen_later = read_words(config, "model.freeze");
  std::vector<std::string> frozen;
  for (const auto& [name, variable] : ModuleAccess::variables(model)) {
    if (name.starts_with(blocks) && (variable->frozen || matches(frozen_later, name))) frozen.push_back(name);
  }
  config.require(!frozen.empty(), key, "none, since only frozen weights are quantized; for QLoRA, set lora.rank too");
  nn::pack_frozen(model, frozen, packing);
}

}  // namespace

void adapt(const Config& config, const nn::Module& model, const LoraContext& context) {
  read_lora(config, model, context);
  read_packing(config, model, context.blocks);
}

}  // namespace troupe::detail
