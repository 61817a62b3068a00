#include "troupe/models/detail/published_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "troupe/core/detail/json.hpp"
#include "troupe/core/error.hpp"

namespace troupe::detail {
namespace {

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
    {"/activation_function", R"("gelu_new")"},     {"/layer_norm_epsilon", "1e-5"},   {"/scale_attn_weights", "true"},
    {"/scale_attn_by_inverse_layer_idx", "false"}, {"/add_cross_attention", "false"}, {"/tie_word_embeddings", "true"}};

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

constexpr Constant llama_constants[] = {{"/hidden_act", R"("silu")"},   {"/attention_bias", "false"},
                                        {"/mlp_bias", "false"},         {"/rope_scaling", "null"},
                                        {"/rope_interleaved", "false"}, {"/rope_parameters/rope_type", R"("default")"}};

constexpr Family families[] = {{"gpt2", "GPT2LMHeadModel", gpt2_fields, gpt2_constants},
                               {"llama", "LlamaForCausalLM", llama_fields, llama_constants}};

constexpr Field image_fields[] = {{"/pretrained_cfg/input_size/1", "data.size", ""},
                                  {"/pretrained_cfg/mean", "data.mean", ""},
                                  {"/pretrained_cfg/std", "data.deviation", ""},
                                  {"/pretrained_cfg/crop_pct", "data.crop_ratio", ""},
                                  {"/pretrained_cfg/interpolation", "data.interpolation", ""}};

Json at(const Json& json, const char* pointer) {
  return json.contains(Json::json_pointer(pointer)) ? json.at(Json::json_pointer(pointer)) : Json();
}

[[noreturn]] void refuse(const std::filesystem::path& file, const char* pointer, const Json& value,
                         std::string_view expected) {
  throw InputError(fmt::format("{}: {} is {:.200}, expected {}", file.string(), pointer + 1,
                               value.is_null() ? "missing" : value.dump(), expected));
}

void adopt(const Config& config, const Json& json, std::span<const Field> fields, const std::filesystem::path& file) {
  for (const auto& [pointer, key, absent] : fields) {
    Json value = at(json, pointer);
    if (value.is_null() && absent != nullptr) {
      if (*absent == '\0') continue;
      value = Json::parse(absent);
    }
    if (value.is_boolean()) {
      config.get(key, value.get<bool>());
    } else if (value.is_number()) {
      config.get(key, value.get<double>());
    } else if (value.is_string()) {
      config.get(key, value.get<std::string>());
    } else if (value.is_array() && std::ranges::all_of(value, &Json::is_number)) {
      config.get(key, value.get<std::vector<double>>());
    } else {
      refuse(file, pointer, value, fmt::format("a value for {}", key));
    }
    // The shapes of the weights show no fault in these.
    if (std::ranges::count(std::array<std::string_view, 2>{"model.heads", "model.kv_heads"}, key) > 0) {
      config.require(value == config.get<std::int64_t>(key), key,
                     fmt::format("{}, as in {}", value.dump(), file.string()));
    }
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

/// TOML and JSON spell numbers, words and lists of them alike.
void publish(Json& json, const Config& config, std::span<const Field> fields) {
  const auto entries = config.entries();
  for (const Field& field : fields) {
    if (entries.contains(field.key)) json[Json::json_pointer(field.pointer)] = Json::parse(entries.at(field.key));
  }
}

Json resnet_config(const Config& config, const data::Signature& signature) {
  Json json{{"architecture", fmt::format("resnet{}", config.get<int>("model.depth"))},
            {"pretrained_cfg", {{"first_conv", "conv1"}, {"classifier", "fc"}}}};
  if (signature.classes.empty()) return json;
  json["num_classes"] = json["pretrained_cfg"]["num_classes"] = signature.classes.size();
  json["label_names"] = signature.classes;
  json["pretrained_cfg"]["input_size"] = signature.input.shape;
  json["model_args"] = {{"in_chans", signature.input.shape.front()}};
  publish(json, config, image_fields);
  return json;
}

std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

void adopt_published_config(const Config& config, const std::filesystem::path& file) {
  const Json json = read_json(file, 16 << 20);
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
  if (const Json positions = at(json, "/n_positions"); positions.is_number()) {
    config.require(positions == config.get<std::int64_t>("model.context"), "model.context",
                   fmt::format("{}, as model.from has; for shorter samples, set data.context", positions.dump()));
  }
}

std::map<std::string, std::string> published_files(const Config& config, const data::Signature& signature,
                                                   const data::Tokenizer& tokenizer) {
  const std::string kind = config.find<std::string>("model.kind").value_or("");
  if (kind == "resnet") return {{"config.json", text_of(resnet_config(config, signature))}};
  const auto* const family = std::ranges::find(families, kind, &Family::kind);
  if (family == std::end(families)) return {};

  const auto end = tokenizer.end_of_text();
  Json json{{"model_type", kind}, {"architectures", {family->architecture}}, {"dtype", "float32"}};
  json["bos_token_id"] = json["eos_token_id"] = end ? Json(*end) : Json();
  publish(json, config, family->fields);
  for (const auto& [pointer, only] : family->constants) {
    if (const Json value = Json::parse(only); !value.is_null()) json[Json::json_pointer(pointer)] = value;
  }
  Json about_tokenizer{{"tokenizer_class", "PreTrainedTokenizerFast"},
                       {"model_max_length", config.get<std::int64_t>("model.context")}};
  if (end) about_tokenizer["eos_token"] = tokenizer.decode(std::span(&*end, 1));
  return {{"config.json", text_of(json)},
          {"tokenizer.json", tokenizer.json()},
          {"tokenizer_config.json", text_of(about_tokenizer)}};
}

}  // namespace troupe::detail
