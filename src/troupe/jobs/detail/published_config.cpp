#include "troupe/jobs/detail/published_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t largest_config = 16 << 20;

/// A setting that has a key in the job.
struct Field {
  const char* pointer;
  const char* key;
  const char* absent = nullptr;  ///< What it means that it is left out: JSON, "" for our default, or null for a fault.
};

/// A setting for which we compute only one value, which is also what it means that it is left out.
struct Constant {
  const char* pointer;
  const char* value;
};

struct Family {
  std::string_view kind;
  const char* architecture;
  std::span<const Field> fields;
  std::span<const Constant> constants;
};

constexpr Field gpt2_fields[] = {{"/vocab_size", "model.vocab", "50257"}, {"/n_positions", "model.context", "1024"},
                                 {"/n_layer", "model.layers", "12"},      {"/n_head", "model.heads", "12"},
                                 {"/n_embd", "model.width", "768"},       {"/resid_pdrop", "model.dropout", "0.1"},
                                 {"/embd_pdrop", "model.dropout", ""},    {"/attn_pdrop", "model.dropout", ""}};

constexpr Constant gpt2_constants[] = {
    {"/activation_function", R"("gelu_new")"}, {"/layer_norm_epsilon", "1e-5"},
    {"/scale_attn_weights", "true"},           {"/scale_attn_by_inverse_layer_idx", "false"},
    {"/add_cross_attention", "false"},         {"/tie_word_embeddings", "true"},
    {"/quantization_config", "null"}};

constexpr Field llama_fields[] = {{"/vocab_size", "model.vocab"},
                                  {"/max_position_embeddings", "model.context", "2048"},
                                  {"/num_hidden_layers", "model.layers"},
                                  {"/num_attention_heads", "model.heads"},
                                  {"/num_key_value_heads", "model.kv_heads", ""},
                                  {"/hidden_size", "model.width"},
                                  {"/intermediate_size", "model.hidden"},
                                  {"/rms_norm_eps", "model.eps", "1e-6"},
                                  {"/rope_parameters/rope_theta", "model.rope_theta", ""},
                                  {"/rope_theta", "model.rope_theta", ""},
                                  {"/tie_word_embeddings", "model.tie_embeddings", "false"},
                                  {"/attention_dropout", "model.dropout", ""}};

constexpr Constant llama_constants[] = {{"/hidden_act", R"("silu")"},    {"/attention_bias", "false"},
                                        {"/mlp_bias", "false"},          {"/rope_scaling", "null"},
                                        {"/rope_interleaved", "false"},  {"/rope_parameters/rope_type", R"("default")"},
                                        {"/quantization_config", "null"}};

constexpr Family families[] = {{"gpt2", "GPT2LMHeadModel", gpt2_fields, gpt2_constants},
                               {"llama", "LlamaForCausalLM", llama_fields, llama_constants}};

constexpr Field image_fields[] = {{"/pretrained_cfg/input_size/1", "data.size", ""},
                                  {"/pretrained_cfg/mean", "data.mean", ""},
                                  {"/pretrained_cfg/std", "data.deviation", ""},
                                  {"/pretrained_cfg/crop_pct", "data.crop_ratio", ""},
                                  {"/pretrained_cfg/interpolation", "data.interpolation", ""}};

/// These keys of `[model]` say how a job begins, and not what its model is.
constexpr std::array<std::string_view, 6> starting_keys{"model.from",   "model.fingerprint", "model.new",
                                                        "model.rename", "model.ignore",      "model.freeze"};

Json at(const Json& json, const char* pointer) {
  return json.contains(Json::json_pointer(pointer)) ? json.at(Json::json_pointer(pointer)) : Json();
}

[[noreturn]] void refuse(const std::filesystem::path& file, const char* pointer, const Json& value,
                         std::string_view expected) {
  throw InputError(fmt::format("{}: {} is {:.200}, expected {}", file.string(), pointer + 1,
                               value.is_null() ? "missing" : value.dump(), expected));
}

/// False for a value that no key can hold.
bool adopt_value(const Config& config, std::string_view key, const Json& value, const std::filesystem::path& file) {
  if (value.is_boolean()) {
    config.get(key, value.get<bool>());
  } else if (value.is_number()) {
    config.get(key, value.get<double>());
  } else if (value.is_string()) {
    config.get(key, value.get<std::string>());
  } else if (value.is_array() && std::ranges::all_of(value, &Json::is_number)) {
    if (!config.holds<double>(key)) config.get(key, value.get<std::vector<double>>());  // One may stand for all.
  } else {
    return false;
  }
  // The shapes of the weights show no fault in these.
  if (key == "model.heads" || key == "model.kv_heads") {
    config.require(value == config.get<std::int64_t>(key), key,
                   fmt::format("{}, as in {}", value.dump(), file.string()));
  }
  return true;
}

void adopt(const Config& config, const Json& json, std::span<const Field> fields, const std::filesystem::path& file) {
  for (const auto& [pointer, key, absent] : fields) {
    Json value = at(json, pointer);
    if (value.is_null() && absent != nullptr) {
      if (*absent == '\0') continue;
      value = Json::parse(absent);
    }
    if (!adopt_value(config, key, value, file)) refuse(file, pointer, value, fmt::format("a value for {}", key));
  }
}

void adopt_kind(const Config& config, const std::string& kind) {
  config.require(config.get("model.kind", kind) == kind, "model.kind", fmt::format(R"("{}", as model.from is)", kind));
}

void adopt_resnet(const Config& config, const Json& json, const std::filesystem::path& file) {
  const Json architecture = at(json, "/architecture");
  for (const int depth : {18, 34, 50, 101, 152}) {
    if (architecture != fmt::format("resnet{}", depth)) continue;
    adopt_kind(config, "resnet");
    config.get("model.depth", depth);
    if (config.find<std::string>("data.kind") == "images") adopt(config, json, image_fields, file);
    return;
  }
  refuse(file, "/architecture", architecture, "resnet18, resnet34, resnet50, resnet101 or resnet152");
}

/// A size that a file may state, and that follows from the others in our models.
void expect_derived(const Json& json, const char* pointer, double ours, const std::filesystem::path& file) {
  if (const Json value = at(json, pointer); !value.is_null() && value != ours) {
    refuse(file, pointer, value, fmt::format("{}, which is all that Troupe computes at this width", ours));
  }
}

/// Null if the job lacks the key. TOML and JSON spell numbers, words and lists of them alike.
Json value_in(const Config& config, const std::string& key) {
  const auto entries = config.entries();
  const Json value = entries.contains(key) ? Json::parse(entries.at(key), nullptr, /*allow_exceptions=*/false) : Json();
  return value.is_discarded() ? Json() : value;
}

/// The job's section `model`, as far as it says what the model is.
Json model_section(const Config& config) {
  constexpr std::string_view section = "model.";
  Json json = Json::object();
  for (const auto& [key, spelling] : config.entries()) {
    if (!key.starts_with(section) || std::ranges::count(starting_keys, key) > 0) continue;
    json[key.substr(section.size())] = value_in(config, key);
  }
  return json;
}

void adopt_section(const Config& config, const Json& section, const std::filesystem::path& file) {
  const Json& kind = member(section, "kind");
  if (!kind.is_string() || kind != config.get("model.kind", kind.get<std::string>())) return;
  for (const auto& item : section.items()) {
    const std::string key = "model." + item.key();
    if (std::ranges::count(starting_keys, key) == 0) adopt_value(config, key, item.value(), file);
  }
}

/// What `adopt` makes of a file for this key; null for our default.
Json adopted(const Json& json, std::span<const Field> fields, std::string_view key) {
  for (const Field& field : fields) {
    if (field.key != key) continue;
    if (Json value = at(json, field.pointer); !value.is_null()) return value;
    if (field.absent != nullptr && *field.absent != '\0') return Json::parse(field.absent);
  }
  return {};
}

/// Writes each of the job's values that is not what `json` says already.
void publish(Json& json, const Config& config, std::span<const Field> fields) {
  const Json original = json;
  for (const Field& field : fields) {
    const Json ours = value_in(config, field.key);
    const Json theirs = adopted(original, fields, field.key);
    const Json::json_pointer pointer(field.pointer);
    // Rotary positions have no weights, so a model that is tuned on shorter texts still takes long ones.
    const bool is_shorter = std::string_view(field.key) == "model.context" && theirs.is_number() && ours < theirs;
    const bool has_place = pointer.parent_pointer().empty() || original.contains(pointer.parent_pointer());
    if (!ours.is_null() && ours != theirs && !is_shorter && has_place) json[pointer] = ours;
  }
}

Json resnet_config(const Config& config, const data::Signature& signature, const Json& original) {
  Json json = original.contains("architecture") ? original : Json::object();
  json["architecture"] = fmt::format("resnet{}", config.get<int>("model.depth"));
  if (!member(json, "pretrained_cfg").is_object()) {
    json["pretrained_cfg"] = {{"first_conv", "conv1"}, {"classifier", "fc"}};
  }
  if (signature.classes.empty()) return json;
  if (member(json, "label_names") != Json(signature.classes)) json.erase("label_descriptions");
  if (member(json["pretrained_cfg"], "input_size") != Json(signature.input.shape)) {
    for (const char* const outdated : {"test_input_size", "test_crop_pct", "pool_size"}) {
      json["pretrained_cfg"].erase(outdated);
    }
  }
  json["num_classes"] = json["pretrained_cfg"]["num_classes"] = signature.classes.size();
  json["label_names"] = signature.classes;
  json["pretrained_cfg"]["input_size"] = signature.input.shape;
  json.merge_patch({{"model_args", {{"in_chans", signature.input.shape.front()}}}});
  publish(json, config, image_fields);
  return json;
}

Json transformer_config(const Config& config, const Family& family, const Json& original) {
  Json json = original;
  if (member(original, "model_type") == family.kind) {
    publish(json, config, family.fields);
  } else {
    json = {{"model_type", family.kind}};
    for (const Field& field : family.fields) {
      if (const Json ours = value_in(config, field.key); !ours.is_null())
        json[Json::json_pointer(field.pointer)] = ours;
    }
    for (const auto& [pointer, only] : family.constants) {
      if (const Json value = Json::parse(only); !value.is_null()) json[Json::json_pointer(pointer)] = value;
    }
  }
  json["architectures"] = Json::array({family.architecture});
  // transformers would otherwise round the weights to the type that they once had. It has renamed the key.
  if (json.contains("torch_dtype")) json["torch_dtype"] = "float32";
  if (json.contains("dtype") || !json.contains("torch_dtype")) json["dtype"] = "float32";
  return json;
}

}  // namespace

bool is_published_in_bf16(const std::filesystem::path& file) {
  const Json json = read_json(file, largest_config);
  return member(json, "dtype") == "bfloat16" || member(json, "torch_dtype") == "bfloat16";
}

void adopt_published_config(const Config& config, const std::filesystem::path& file) {
  const Json json = read_json(file, largest_config);
  if (member(json, "library_name") == "troupe") return adopt_section(config, member(json, "model"), file);
  const Json type = at(json, "/model_type");
  if (type.is_null() && !at(json, "/architecture").is_null()) return adopt_resnet(config, json, file);
  const auto* const family = std::ranges::find_if(families, [&](const Family& each) { return type == each.kind; });
  if (family == std::end(families)) refuse(file, "/model_type", type, R"("gpt2" or "llama", or a ResNet of timm's)");
  for (const auto& [pointer, only] : family->constants) {
    const Json value = at(json, pointer);
    if (!value.is_null() && value != Json::parse(only)) {
      refuse(file, pointer, value, fmt::format("{}, which is all that Troupe's {} computes", only, family->kind));
    }
  }
  adopt_kind(config, std::string(family->kind));
  adopt(config, json, family->fields, file);
  const auto width = config.get<double>("model.width");
  expect_derived(json, "/head_dim", width / config.get<double>("model.heads"), file);
  expect_derived(json, "/n_inner", 4 * width, file);
  if (const Json positions = at(json, "/n_positions"); positions.is_number()) {
    config.require(positions == config.get<std::int64_t>("model.context"), "model.context",
                   fmt::format("{}, as model.from has; for shorter samples, set data.context", positions.dump()));
  }
}

void adopt_model_of(const Config& config, const Config& earlier, const std::filesystem::path& file) {
  adopt_section(config, model_section(earlier), file);
}

Json config_to_publish(const Config& config, const data::Signature& signature, const Json& original) {
  const std::string kind = config.find<std::string>("model.kind").value_or("");
  if (kind.empty()) return {};
  if (kind == "resnet") return resnet_config(config, signature, original);
  const auto* const family = std::ranges::find(families, kind, &Family::kind);
  if (family != std::end(families)) return transformer_config(config, *family, original);
  return {{"library_name", "troupe"}, {"model", model_section(config)}};
}

}  // namespace troupe::detail
