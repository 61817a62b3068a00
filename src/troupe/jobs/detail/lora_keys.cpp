#include "troupe/jobs/detail/lora_keys.hpp"

#include <fmt/ranges.h>

#include <set>

#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/peft.hpp"
#include "troupe/nn/detail/variable.hpp"
#include "troupe/nn/fine_tuning.hpp"

namespace troupe::detail {
namespace {

/// People bring PEFT's keys along.
void refuse_pefts_keys(const Config& config) {
  constexpr std::pair<std::string_view, std::string_view> keys[] = {{"lora.r", "rank"},
                                                                    {"lora.lora_alpha", "alpha"},
                                                                    {"lora.lora_dropout", "dropout"},
                                                                    {"lora.target_modules", "match"},
                                                                    {"lora.modules_to_save", "train"}};
  const auto entries = config.entries();
  for (const auto& [theirs, ours] : keys) {
    config.require(
        !entries.contains(std::string(theirs)), theirs,
        fmt::format("no such key, but lora.{}; [lora] takes rank, alpha, dropout, match, train and from", ours));
  }
}

/// "q_proj" for "model.layers.0.self_attn.q_proj.weight".
std::set<std::string> ends_of_layers(std::span<const std::string> names) {
  std::set<std::string> ends;
  for (const std::string& name : names) {
    const std::string layer = name.substr(0, name.rfind('.'));
    ends.insert(layer.substr(layer.rfind('.') + 1));
  }
  return ends;
}

/// Patterns, or PEFT's names for layers: the end of a layer's name, and "all-linear" for the blocks.
std::vector<std::string> read_layers(const Config& config, std::string_view key, std::span<const std::string> names,
                                     const std::string& blocks) {
  const auto covers_any = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches(std::span(&pattern, 1), name); });
  };
  std::vector<std::string> patterns = read_words(config, key);
  for (std::string& pattern : patterns) {
    const std::string sign = pattern.starts_with('!') ? "!" : "";
    const std::string word = pattern.substr(sign.size());
    if (covers_any(word)) continue;
    if (word == "all-linear" && !blocks.empty()) {
      pattern = sign + blocks;
    } else if (covers_any("*." + word)) {
      pattern = fmt::format("{}*.{}", sign, word);
    } else if (!blocks.empty() && word.find_first_of(".*") == std::string::npos) {
      config.require(false, key,
                     word == "lm_head" ? "no lm_head, since this model's head is its embedding"
                                       : fmt::format("layers among {}, but there is no {:?}",
                                                     fmt::join(ends_of_layers(names), ", "), word));
    }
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
  refuse_pefts_keys(config);
  const bool is_loaded = config.find<std::string>("lora.from").has_value();
  SavedTensors saved = is_loaded && (context.reads_files || !config.find<std::int64_t>("lora.rank"))
                           ? adopt_peft_adapter(config, model, config.path("lora.from"))
                           : SavedTensors();
  if (is_loaded) config.holds<std::string>("lora.fingerprint");  // Asked for, so that it is no unknown key.
  if (!config.find<std::int64_t>("lora.rank")) {
    const auto is_of_lora = [](const auto& entry) { return entry.first.starts_with("lora."); };
    config.require(std::ranges::none_of(config.entries(), is_of_lora), "lora.rank",
                   "a rank such as 16, which switches LoRA on");
    return;
  }
  const auto parameters = model.parameters();
  const std::vector<std::string> names = names_in(parameters);
  const std::int64_t rank = read_size(config, "lora.rank", 0);
  const double alpha = read_non_negative(config, "lora.alpha", static_cast<double>(rank));
  const double dropout = config.find<double>("lora.dropout") ? read_fraction(config, "lora.dropout", 0) : 0;
  std::vector<std::string> match = read_layers(config, "lora.match", names, context.blocks);
  if (match.empty() && !context.blocks.empty()) match = {context.blocks};
  config.require(!match.empty(), "lora.match", R"(the matrices to adapt, as in ["hidden.*"])");
  nn::add_lora(model, {match, rank, alpha, context.transposed, dropout});
  const std::vector<std::string> trained = read_layers(config, "lora.train", names, context.blocks);
  for (const auto& [name, parameter] : parameters)
    parameter.freeze(!matches(context.fresh, name) && !matches(trained, name));
  if (context.fit) context.fit(saved);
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
