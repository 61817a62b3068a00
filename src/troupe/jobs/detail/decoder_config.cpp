#include "troupe/jobs/detail/decoder_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/config_fields.hpp"

namespace troupe::detail {
namespace {

using Fields = std::vector<ConfigField>;

struct PublishedFamily {
  std::string_view kind;
  const char* type;
  const char* architecture;
  Fields fields;
  const char* defaults;   ///< What transformers takes for a setting that is left out.
  const char* constants;  ///< The settings for which we compute only one value.
};

/// Those of all families that go back to Llama, and some more.
Fields with_llama_fields(Fields more) {
  more.insert(more.begin(), {{"/vocab_size", "model.vocab", true},
                             {"/max_position_embeddings", "model.context"},
                             {"/num_hidden_layers", "model.layers", true},
                             {"/num_attention_heads", "model.heads", true},
                             {"/num_key_value_heads", "model.kv_heads"},
                             {"/hidden_size", "model.width", true},
                             {"/head_dim", "model.head_width"},
                             {"/intermediate_size", "model.hidden", true},
                             {"/rms_norm_eps", "model.eps"},
                             {"/tie_word_embeddings", "model.tie_embeddings"},
                             {"/attention_dropout", "model.dropout"},
                             {"/rope_theta", "model.rope_theta"},
                             {"/rope_scaling/rope_type", "model.rope_scaling"}});
  if (std::ranges::count(more, std::string_view("model.rope_factors"), &ConfigField::key) > 0) return more;
  more.insert(more.end(), {{"/rope_scaling/factor", "model.rope_factor"},
                           {"/rope_scaling/original_max_position_embeddings", "model.rope_context"},
                           {"/rope_scaling/low_freq_factor", "model.rope_low"},
                           {"/rope_scaling/high_freq_factor", "model.rope_high"}});
  return more;
}

constexpr const char* usual_defaults = R"({"num_key_value_heads": null, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
                                           "tie_word_embeddings": false, "attention_dropout": 0})";

constexpr ConfigField window_field{"/sliding_window", "model.window"};
constexpr ConfigField pattern_field{"/sliding_window_pattern", "model.full_every"};
constexpr ConfigField scalar_field{"/query_pre_attn_scalar", "model.query_scalar"};
constexpr ConfigField logit_cap_field{"/final_logit_softcapping", "model.logit_cap"};

const std::vector<PublishedFamily>& published_families() {
  static const std::vector<PublishedFamily> families{
      {"gpt2",
       "gpt2",
       "GPT2LMHeadModel",
       {{"/vocab_size", "model.vocab"},
        {"/n_positions", "model.context"},
        {"/n_layer", "model.layers"},
        {"/n_head", "model.heads"},
        {"/n_embd", "model.width"},
        {"/resid_pdrop", "model.dropout"}},
       R"({"vocab_size": 50257, "n_positions": 1024, "n_layer": 12, "n_head": 12, "n_embd": 768, "resid_pdrop": 0.1})",
       R"({"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
           "scale_attn_by_inverse_layer_idx": false, "add_cross_attention": false, "tie_word_embeddings": true})"},
      {"llama", "llama", "LlamaForCausalLM", with_llama_fields({}), R"({"max_position_embeddings": 2048})",
       R"({"hidden_act": "silu", "attention_bias": false, "mlp_bias": false, "rope_interleaved": false})"},
      {"mistral", "mistral", "MistralForCausalLM", with_llama_fields({window_field}),
       R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096})",
       R"({"hidden_act": "silu"})"},
      {"smollm3", "smollm3", "SmolLM3ForCausalLM",
       with_llama_fields({{"/no_rope_layer_interval", "model.unrotated_every"}}),
       R"({"max_position_embeddings": 32768, "num_key_value_heads": 4, "rope_theta": 2e6,
           "no_rope_layer_interval": 4, "tie_word_embeddings": true})",
       R"({"hidden_act": "silu", "attention_bias": false, "mlp_bias": false, "use_sliding_window": false})"},
      {"qwen2", "qwen2", "Qwen2ForCausalLM", with_llama_fields({}),
       R"({"max_position_embeddings": 32768, "num_key_value_heads": 32})",
       R"({"hidden_act": "silu", "use_sliding_window": false})"},
      {"qwen3", "qwen3", "Qwen3ForCausalLM", with_llama_fields({}),
       R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128})",
       R"({"hidden_act": "silu", "attention_bias": false, "use_sliding_window": false})"},
      {"gemma2", "gemma2", "Gemma2ForCausalLM",
       with_llama_fields({window_field,
                          pattern_field,
                          scalar_field,
                          logit_cap_field,
                          {"/attn_logit_softcapping", "model.attention_cap"}}),
       R"({"max_position_embeddings": 8192, "num_key_value_heads": 4, "head_dim": 256,
           "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 2,
           "final_logit_softcapping": 30, "attn_logit_softcapping": 50, "tie_word_embeddings": true})",
       R"({"hidden_activation": "gelu_pytorch_tanh", "attention_bias": false, "use_bidirectional_attention": false})"},
      {"gemma3", "gemma3_text", "Gemma3ForCausalLM",
       with_llama_fields({window_field,
                          pattern_field,
                          scalar_field,
                          logit_cap_field,
                          {"/rope_local_base_freq", "model.window_rope_theta"}}),
       R"({"max_position_embeddings": 131072, "num_key_value_heads": 4, "head_dim": 256,
           "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6,
           "rope_local_base_freq": 1e4, "tie_word_embeddings": true})",
       R"({"hidden_activation": "gelu_pytorch_tanh", "attention_bias": false, "use_bidirectional_attention": false,
           "attn_logit_softcapping": null})"},
      {"phi3", "phi3", "Phi3ForCausalLM",
       with_llama_fields({window_field,
                          {"/partial_rotary_factor", "model.rope_share"},
                          {"/rope_scaling/short_factor", "model.rope_factors"},
                          {"/rope_scaling/attention_factor", "model.rope_gain"}}),
       R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
           "partial_rotary_factor": 1})",
       R"({"hidden_act": "silu", "attention_bias": false, "resid_pdrop": 0, "embd_pdrop": 0})"}};
  return families;
}

const PublishedFamily* family_of_kind(std::string_view kind) {
  const auto found = std::ranges::find(published_families(), kind, &PublishedFamily::kind);
  return found == published_families().end() ? nullptr : &*found;
}

const PublishedFamily* family_of_config(const Json& json, const std::filesystem::path& file) {
  const auto& families = published_families();
  const Json& type = member(json, "model_type");
  const auto family = std::ranges::find_if(families, [&](const PublishedFamily& each) { return type == each.type; });
  if (family == families.end()) {
    std::vector<std::string_view> types;
    std::ranges::transform(families, std::back_inserter(types), &PublishedFamily::type);
    std::ranges::copy(classifier_types(), std::back_inserter(types));
    refuse_setting(file, "/model_type", type, fmt::format("one of {}, or a ResNet of timm's", fmt::join(types, ", ")));
  }
  return &*family;
}

// One form for the settings that transformers has spelt in several ways

constexpr std::array rope_settings{"rope_theta", "rope_scaling", "rope_local_base_freq", "partial_rotary_factor"};

void flatten_rope(Json& json) {
  Json rope = member(json, "rope_parameters");
  if (rope.contains("full_attention")) {
    if (const Json theta = value_at(rope, "/sliding_attention/rope_theta"); !theta.is_null())
      json["rope_local_base_freq"] = theta;
    rope = member(rope, "full_attention");
  }
  for (const char* const name : {"rope_theta", "partial_rotary_factor"}) {
    if (rope.contains(name)) json[name] = rope[name], rope.erase(name);
  }
  if (!member(json, "rope_scaling").is_null()) rope = json["rope_scaling"];
  Json type = member(rope, "rope_type").is_null() ? member(rope, "type") : member(rope, "rope_type");
  if (type == "su") type = "longrope";
  if (rope.is_object()) rope["rope_type"] = type;
  json["rope_scaling"] = type == "default" || (rope.is_object() && rope.size() == 1 && type.is_null()) ? Json() : rope;
}

/// LongRoPE turns otherwise in a text that is longer than the original context, so that is the one that we take.
void keep_to_short_context(Json& json) {
  Json& rope = json["rope_scaling"];
  const Json original = member(json, "original_max_position_embeddings");
  const Json longest = member(json, "max_position_embeddings");
  if (member(rope, "rope_type") != "longrope" || !original.is_number() || !longest.is_number()) return;
  const double factor = member(rope, "factor").is_number() ? rope["factor"].get<double>()
                                                           : longest.get<double>() / original.get<double>();
  if (member(rope, "attention_factor").is_null())
    rope["attention_factor"] = factor <= 1 ? 1 : std::sqrt(1 + (std::log(factor) / std::log(original.get<double>())));
  json["max_position_embeddings"] = std::min(original, longest);
}

/// A list for so many layers, of which each nth is special.
Json each_nth(std::int64_t nth, std::size_t layers, const Json& special, const Json& usual) {
  Json list = Json::array();
  for (std::size_t layer = 1; layer <= layers; ++layer) list.push_back(nth > 0 && layer % nth == 0 ? special : usual);
  return list;
}

/// A list with an entry for each layer, which we know only as a period.
struct LayerList {
  const char* pointer;
  const char* period;
  const char* key;
  Json special, usual;
};

std::array<LayerList, 2> layer_lists() {
  return {{{"/layer_types", "sliding_window_pattern", "model.full_every", "full_attention", "sliding_attention"},
           {"/no_rope_layers", "no_rope_layer_interval", "model.unrotated_every", 0, 1}}};
}

Json flattened(const Json& original, const PublishedFamily& family, const std::filesystem::path& file) {
  Json json = Json::parse(family.kind == "gpt2" ? "{}" : usual_defaults);
  json.update(Json::parse(family.defaults));
  json.update(original);
  if (json.contains("num_key_value_heads") && json["num_key_value_heads"].is_null())
    json["num_key_value_heads"] = member(json, "num_attention_heads");
  flatten_rope(json);
  keep_to_short_context(json);
  for (const auto& [pointer, period, key, special, usual] : layer_lists()) {
    const Json list = value_at(json, pointer);
    if (list.is_null() || !kind_has_key(family.kind, key)) continue;
    const auto first = std::ranges::find(list, special);
    const std::int64_t nth = first == list.end() ? 0 : 1 + std::distance(list.begin(), first);
    if (list != each_nth(nth, list.size(), special, usual))
      refuse_setting(file, pointer, list, fmt::format("{} at even intervals", special.dump()));
    json[period] = nth;
  }
  return json;
}

void expect_constants(const Json& json, const PublishedFamily& family, const std::filesystem::path& file) {
  Json constants = Json::parse(family.constants);
  if (!kind_has_key(family.kind, "model.rope_share")) constants["partial_rotary_factor"] = 1;
  if (const Json& width = member(json, "n_embd"); width.is_number()) constants["n_inner"] = 4 * width.get<double>();
  if (!kind_has_key(family.kind, "model.window"))
    constants["layer_types"] = each_nth(1, member(json, "layer_types").size(), "full_attention", {});
  expect_settings(json, constants, family.kind, file);

  const Json& scaling = member(json, "rope_scaling");
  const Json known =
      kind_has_key(family.kind, "model.rope_factors") ? Json::array({"longrope"}) : Json::array({"linear", "llama3"});
  if (!scaling.is_null() && std::ranges::count(known, member(scaling, "rope_type")) == 0)
    refuse_setting(file, "/rope_scaling", scaling, fmt::format("none, or a rope_type among {}", known.dump()));
}

/// Where transformers has null for none, a job has 0.
Json with_nulls(std::string_view name, const Json& value) {
  return value == 0 && (name == "sliding_window" || name.ends_with("softcapping")) ? Json() : value;
}

/// Writes the settings that differ between two flattened forms, in a way that transformers' other spellings do not
/// override.
void write_changes(Json& json, const Json& before, const Json& after) {
  const auto has_changed = [&](const char* name) {
    return member(before, name) != with_nulls(name, member(after, name));
  };
  for (const auto& item : after.items()) {
    const bool is_new = before.is_null() && !item.value().is_null();
    if (is_new || has_changed(item.key().c_str())) json[item.key()] = with_nulls(item.key(), item.value());
  }
  if (std::ranges::any_of(rope_settings, has_changed)) {
    json.erase("rope_parameters");
    for (const char* const name : rope_settings) {
      if (!member(after, name).is_null()) json[name] = after[name];
    }
    if (const Json factors = value_at(json, "/rope_scaling/short_factor"); !factors.is_null())
      json["rope_scaling"].emplace("long_factor", factors);
  }
  for (const auto& [pointer, period, key, special, usual] : layer_lists()) {
    if (!has_changed(period) && !has_changed("num_hidden_layers")) continue;
    json.erase(pointer + 1);
    if (member(after, period).is_number())
      json[pointer + 1] = each_nth(after[period], after["num_hidden_layers"], special, usual);
  }
  if (has_changed("resid_pdrop")) json["embd_pdrop"] = json["attn_pdrop"] = after["resid_pdrop"];
}

}  // namespace

bool is_decoder_kind(std::string_view kind) { return family_of_kind(kind) != nullptr; }

bool kind_has_key(std::string_view kind, std::string_view key) {
  return std::ranges::count(family_of_kind(kind)->fields, key, &ConfigField::key) > 0;
}

void adopt_decoder_config(const Config& config, const Json& json, const std::filesystem::path& file) {
  const PublishedFamily* const family = family_of_config(json, file);
  Json flat = flattened(json, *family, file);
  expect_constants(flat, *family, file);
  adopt_kind(config, std::string(family->kind));
  // A job states the heads' width only where it does not follow from the other sizes.
  const auto size = [&](const char* name) { return member(flat, name).is_number() ? flat[name].get<double>() : NAN; };
  if (size("head_dim") * size("num_attention_heads") == size("hidden_size")) flat.erase("head_dim");
  adopt_fields(config, flat, family->fields, file);
  if (const Json& positions = member(flat, "n_positions"); positions.is_number()) {
    config.require(positions == config.get<std::int64_t>("model.context"), "model.context",
                   fmt::format("{}, as model.from has; for shorter samples, set data.context", positions.dump()));
  }
  if (value_at(flat, "/rope_scaling/rope_type") == "longrope") {
    config.require(
        config.get<double>("model.context") <= size("max_position_embeddings"), "model.context",
        fmt::format("at most {}, beyond which this model's positions turn otherwise", size("max_position_embeddings")));
  }
}

Json complete_decoder_config(const Json& json) {
  const PublishedFamily& family = *family_of_config(json, "config.json");
  Json flat = flattened(json, family, "config.json");
  expect_constants(flat, family, "config.json");
  return flat;
}

Json decoder_config(const Config& config, const Json& original) {
  const PublishedFamily& family = *family_of_kind(config.get<std::string>("model.kind"));
  const bool is_kept = member(original, "model_type") == family.type;
  const Json before = is_kept ? flattened(original, family, "config.json") : Json();
  Json after = is_kept ? before : Json::object();
  publish_fields(after, config, family.fields);
  // Rotary positions have no weights, so a model that is tuned on shorter texts still takes long ones.
  if (const char* const longest = "max_position_embeddings"; before.contains(longest))
    after[longest] = std::max(after[longest], before[longest]);
  if (!is_kept && kind_has_key(family.kind, "model.head_width"))
    after.emplace("head_dim", config.get<std::int64_t>("model.width") / config.get<std::int64_t>("model.heads"));

  Json json = is_kept ? original : Json::parse(family.constants);
  write_changes(json, before, after);
  json["model_type"] = family.type;
  json["architectures"] = Json::array({family.architecture});
  return json;
}

}  // namespace troupe::detail
