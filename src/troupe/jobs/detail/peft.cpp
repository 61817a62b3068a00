#include "troupe/jobs/detail/peft.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "troupe/core/detail/patterns.hpp"
#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/config_fields.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"
#include "troupe/jobs/detail/model_source.hpp"
#include "troupe/nn/detail/variable.hpp"

namespace troupe::detail {
namespace {

using Names = std::set<std::string>;

constexpr ConfigField peft_fields[] = {
    {"/r", "lora.rank", true}, {"/lora_alpha", "lora.alpha", true}, {"/lora_dropout", "lora.dropout"}};

/// Each makes an adapter something other than plain LoRA of one rank and scale.
constexpr const char* peft_variants[] = {"/use_dora",
                                         "/use_qalora",
                                         "/lora_bias",
                                         "/rank_pattern",
                                         "/alpha_pattern",
                                         "/layer_replication",
                                         "/target_parameters",
                                         "/trainable_token_indices",
                                         "/alora_invocation_tokens"};

Json read_peft_config(const std::filesystem::path& folder) { return read_json(folder / peft_config_name, 16 << 20); }

void expect_plain_lora(const Json& json, const std::filesystem::path& file) {
  if (const Json& type = member(json, "peft_type"); type != "LORA")
    refuse_setting(file, "/peft_type", type, R"("LORA")");
  for (const char* const pointer : peft_variants) {
    const Json value = value_at(json, pointer);
    if (!value.empty() && value != false)
      refuse_setting(file, pointer, value, "none, since Troupe computes plain LoRA");
  }
  // Other ways to begin, such as PiSSA, also change the base.
  if (const Json& way = member(json, "init_lora_weights");
      way.is_string() && way != "gaussian" && way != "eva" && way != "orthogonal")
    refuse_setting(file, "/init_lora_weights", way,
                   "one that leaves the base as it is; PEFT can convert such an adapter");
}

/// "a.b" for "a.b.weight".
std::string layer_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

/// Layers as PEFT's users name them: by the ends of their names, if no other layer of the model ends so.
std::vector<std::string> as_targets(const Names& layers, const nn::Module& model) {
  const auto end_of = [](const std::string& layer) { return layer.substr(layer.rfind('.') + 1); };
  Names ends;
  for (const std::string& layer : layers) ends.insert(end_of(layer));
  const auto is_another = [&](const auto& entry) {
    const std::string layer = layer_of(entry.first);
    return entry.second->copy_of.empty() && ends.contains(end_of(layer)) && !layers.contains(layer);
  };
  const Names& targets = std::ranges::any_of(ModuleAccess::variables(model), is_another) ? layers : ends;
  return {targets.begin(), targets.end()};
}

}  // namespace

std::string peft_base(const std::filesystem::path& folder) {
  const Json base = member(read_peft_config(folder), "base_model_name_or_path");
  if (!base.is_string() || base.get<std::string>().empty()) {
    refuse_setting(folder / peft_config_name, "/base_model_name_or_path", base,
                   "the model that it adapts; give that as model.from, and the adapter as lora.from");
  }
  const Json revision = member(read_peft_config(folder), "revision");
  return base.get<std::string>() + (revision.is_string() ? "@" + revision.get<std::string>() : "");
}

SavedTensors adopt_peft_adapter(const Config& config, const nn::Module& model, const std::filesystem::path& folder) {
  config.require(is_there(folder / peft_config_name) && is_there(folder / peft_weights_name), "lora.from",
                 fmt::format("a folder with {} and {}", peft_config_name, peft_weights_name));
  Json json = read_peft_config(folder);
  expect_plain_lora(json, folder / peft_config_name);
  if (member(json, "use_rslora") == true && member(json, "r").is_number() && member(json, "lora_alpha").is_number())
    json["lora_alpha"] = json["lora_alpha"].get<double>() * std::sqrt(json["r"].get<double>());
  adopt_fields(config, json, peft_fields, folder / peft_config_name);

  SavedTensors tensors;
  Names adapted;
  std::vector<std::string> whole;
  const auto variables = ModuleAccess::variables(model);
  for (auto& [theirs, tensor] : saved_tensors(safetensors::Weights(folder / peft_weights_name))) {
    std::string name = theirs.starts_with(peft_prefix) ? theirs.substr(peft_prefix.size()) : theirs;
    const std::size_t at = name.find(".base_layer.");  // It is saved, but was not trained.
    if (at != std::string::npos) name.erase(at, std::string_view(".base_layer").size());
    if (name.find("lora_embedding_") != std::string::npos ||
        (name.starts_with("lm_head.") && !variables.contains("lm_head.weight"))) {
      throw InputError(
          fmt::format("{}: holds {:?}, and Troupe takes no adapter of an embedding, and none that parts a head from "
                      "the embedding that it is tied to; merge it with PEFT, and start from the result",
                      tensor.entry.file.string(), theirs));
    }
    if (name.ends_with(".lora_A.weight")) adapted.insert(layer_of(layer_of(name)));
    if (variables.contains(name) && at == std::string::npos) whole.push_back(name);
    tensors[name] = std::move(tensor);
  }
  config.require(!adapted.empty(), "lora.from", "an adapter with matrices such as x.lora_A.weight");
  // As `model.fingerprint` does, it lets the folder move but not change.
  const std::string fingerprint = fmt::format("{:016x}", tensors.begin()->second.digest());
  config.require(config.get("lora.fingerprint", fingerprint) == fingerprint, "lora.fingerprint",
                 fmt::format(R"("{}", which is that of the adapter in {})", fingerprint, folder.string()));
  if (!config.holds<std::string>("lora.match")) config.get("lora.match", as_targets(adapted, model));
  if (!whole.empty() && !config.holds<std::string>("lora.train")) config.get("lora.train", whole);
  return tensors;
}

PeftAdapter peft_adapter_of(const Config& config, const nn::Module& model) {
  const auto refuse = [](std::string_view why) {
    throw InputError(fmt::format("--format peft: {}; --format transformers writes the whole model", why));
  };
  if (!config.find<std::int64_t>("lora.rank")) refuse("this run has no adapters, since its job has no lora.rank");
  if (!config.find<std::string>("model.from")) refuse("an adapter needs its base, and this job has no model.from");
  if (const auto kind = config.find<std::string>("model.kind"); kind == "vit" || kind == "dinov2")
    refuse(
        "the versions of transformers give this model's layers different names, so PEFT might pass over the adapters");
  const auto base = config.get<std::string>("model.from");
  if (base.starts_with('/') && is_there(base) && ModelSource::at(base).job) {
    refuse(fmt::format(
        "the base, {}, is a run, which PEFT cannot load; for an adapter, start the job from an export of that run",
        base));
  }
  const auto variables = ModuleAccess::variables(model);
  const bool is_tied =
      is_decoder_kind(config.find<std::string>("model.kind").value_or("")) && !variables.contains("lm_head.weight");

  Names adapted, whole, tensors;
  bool transposed = false;
  for (const auto& [name, variable] : variables) {
    const bool is_table = variable->is_embedding && name != "lm_head.weight";
    if (variable->adapter) {
      if (is_table || !name.ends_with(".weight")) refuse(fmt::format("PEFT adapts \"{}\" in another way", name));
      adapted.insert(layer_of(name));
      tensors.insert({adapter_name(name, 'A'), adapter_name(name, 'B')});
      transposed = variable->adapter->transposed;
    }
    if (variable->frozen || variable->momentum || name.find("lora_") != std::string::npos) continue;
    if (is_table && is_tied) refuse(fmt::format("PEFT would not keep the trained \"{}\" tied to the head", name));
    whole.insert(layer_of(name));
  }
  for (const auto& [name, variable] : variables) {
    if (!whole.contains(layer_of(name))) continue;
    if (adapted.contains(layer_of(name)))
      refuse(fmt::format("PEFT cannot both adapt and train \"{}\"", layer_of(name)));
    tensors.insert(name);
  }

  if (is_text_encoder(config)) {  // PEFT saves all below this name as one.
    std::erase_if(whole, [](const std::string& layer) { return layer.starts_with("classifier."); });
    whole.insert("classifier");
  }

  const std::size_t at = base.starts_with('/') ? std::string::npos : base.find('@');
  Json json{{"peft_type", "LORA"},
            {"base_model_name_or_path", base.substr(0, at)},
            {"revision", at == std::string::npos ? Json() : Json(base.substr(at + 1))},
            {"target_modules", as_targets(adapted, model)},
            {"modules_to_save", whole.empty() ? Json() : Json(whole)},
            {"fan_in_fan_out", transposed},
            {"bias", "none"},
            {"inference_mode", true}};
  if (is_decoder_kind(config.find<std::string>("model.kind").value_or(""))) json["task_type"] = "CAUSAL_LM";
  if (is_text_encoder(config)) json["task_type"] = "SEQ_CLS";
  publish_fields(json, config, peft_fields);
  return {json.dump(2) + "\n", {tensors.begin(), tensors.end()}};
}

}  // namespace troupe::detail
