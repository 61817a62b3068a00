#include "troupe/jobs/detail/published_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/config_fields.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"

namespace troupe::detail {
namespace {

constexpr std::size_t largest_config = 16 << 20;

constexpr ConfigField image_fields[] = {{"/pretrained_cfg/input_size/1", "data.size"},
                                        {"/pretrained_cfg/mean", "data.mean"},
                                        {"/pretrained_cfg/std", "data.deviation"},
                                        {"/pretrained_cfg/crop_pct", "data.crop_ratio"},
                                        {"/pretrained_cfg/interpolation", "data.interpolation"}};

/// These keys of `[model]` say how a job begins, and not what its model is.
constexpr std::array<std::string_view, 7> starting_keys{
    "model.from", "model.fingerprint", "model.new", "model.rename", "model.ignore", "model.freeze", "model.quantize"};

void adopt_resnet(const Config& config, const Json& json, const std::filesystem::path& file) {
  const Json architecture = value_at(json, "/architecture");
  for (const int depth : {18, 34, 50, 101, 152}) {
    if (architecture != fmt::format("resnet{}", depth)) continue;
    adopt_kind(config, "resnet");
    config.get("model.depth", depth);
    if (config.find<std::string>("data.kind") == "images") adopt_fields(config, json, image_fields, file);
    return;
  }
  refuse_setting(file, "/architecture", architecture, "resnet18, resnet34, resnet50, resnet101 or resnet152");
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
  publish_fields(json, config, image_fields);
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
  if (member(json, "model_type").is_null() && !value_at(json, "/architecture").is_null())
    return adopt_resnet(config, json, file);
  if (std::ranges::any_of(classifier_types(),
                          [&](std::string_view type) { return member(json, "model_type") == type; }))
    return adopt_classifier_config(config, json, file);
  adopt_decoder_config(config, json, file);
}

void adopt_model_of(const Config& config, const Config& earlier, const std::filesystem::path& file) {
  adopt_section(config, model_section(earlier), file);
}

Json config_to_publish(const Config& config, const data::Signature& signature, const Json& original) {
  const std::string kind = config.find<std::string>("model.kind").value_or("");
  if (kind.empty()) return {};
  if (is_transformers_classifier(config)) return classifier_config(config, signature, original);
  if (kind == "resnet") return resnet_config(config, signature, original);
  if (is_decoder_kind(kind)) return decoder_config(config, original);
  return {{"library_name", "troupe"}, {"model", model_section(config)}};
}

}  // namespace troupe::detail
