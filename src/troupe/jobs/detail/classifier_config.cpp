#include "troupe/jobs/detail/classifier_config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/jobs/detail/config_fields.hpp"
#include "troupe/models/bert.hpp"

namespace troupe::detail {
namespace {

struct ClassifierType {
  std::string_view name;
  const char* architecture;
  std::vector<ConfigField> fields;
  const char* defaults;               ///< What transformers takes for a setting that is left out.
  const char* constants;              ///< The settings for which we compute only one value.
  std::int64_t unused_positions = 0;  ///< Of those that `max_position_embeddings` counts.
};

std::vector<ConfigField> with_block_fields(std::vector<ConfigField> more) {
  more.insert(more.end(), {{"/num_hidden_layers", "model.layers"},
                           {"/num_attention_heads", "model.heads"},
                           {"/hidden_size", "model.width"},
                           {"/layer_norm_eps", "model.eps"},
                           {"/hidden_dropout_prob", "model.dropout"},
                           {"/attention_probs_dropout_prob", "model.attention_dropout"}});
  return more;
}

const std::vector<ClassifierType>& all_classifier_types() {
  static const auto bert_fields = with_block_fields({{"/vocab_size", "model.vocab"},
                                                     {"/max_position_embeddings", "model.context"},
                                                     {"/type_vocab_size", "model.token_types"},
                                                     {"/intermediate_size", "model.hidden"},
                                                     {"/classifier_dropout", "model.head_dropout"}});
  constexpr const char* bert_defaults =
      R"({"vocab_size": 30522, "max_position_embeddings": 512, "type_vocab_size": 2, "num_hidden_layers": 12,
          "num_attention_heads": 12, "hidden_size": 768, "intermediate_size": 3072, "layer_norm_eps": 1e-12,
          "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1})";
  constexpr const char* roberta_constants =
      R"({"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": false, "pad_token_id": 1})";
  static const std::int64_t unused = models::BertFamily::roberta().first_position;
  static const std::vector<ClassifierType> types{
      {"bert", "BertForSequenceClassification", bert_fields, bert_defaults,
       R"({"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": false})"},
      {"distilbert",
       "DistilBertForSequenceClassification",
       {{"/vocab_size", "model.vocab"},
        {"/max_position_embeddings", "model.context"},
        {"/n_layers", "model.layers"},
        {"/n_heads", "model.heads"},
        {"/dim", "model.width"},
        {"/hidden_dim", "model.hidden"},
        {"/dropout", "model.dropout"},
        {"/attention_dropout", "model.attention_dropout"},
        {"/seq_classif_dropout", "model.head_dropout"}},
       R"({"vocab_size": 30522, "max_position_embeddings": 512, "n_layers": 6, "n_heads": 12, "dim": 768,
           "hidden_dim": 3072, "dropout": 0.1, "attention_dropout": 0.1, "seq_classif_dropout": 0.2})",
       R"({"activation": "gelu", "sinusoidal_pos_embds": false})"},
      {"roberta", "RobertaForSequenceClassification", bert_fields, bert_defaults, roberta_constants, unused},
      {"xlm-roberta", "XLMRobertaForSequenceClassification", bert_fields, bert_defaults, roberta_constants, unused},
      {"vit", "ViTForImageClassification",
       with_block_fields({{"/intermediate_size", "model.hidden"},
                          {"/patch_size", "model.patch"},
                          {"/image_size", "model.image_size"}}),
       R"({"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 768, "intermediate_size": 3072,
           "layer_norm_eps": 1e-12, "patch_size": 16, "image_size": 224})",
       R"({"hidden_act": "gelu", "qkv_bias": true})"},
      {"dinov2", "Dinov2ForImageClassification",
       with_block_fields({{"/patch_size", "model.patch"}, {"/image_size", "model.image_size"}}),
       R"({"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 768, "layer_norm_eps": 1e-6,
           "patch_size": 14, "image_size": 224})",
       R"({"hidden_act": "gelu", "qkv_bias": true, "mlp_ratio": 4, "use_swiglu_ffn": false, "drop_path_rate": 0.0})"},
      {"resnet",
       "ResNetForImageClassification",
       {},
       R"({"layer_type": "bottleneck", "depths": [3, 4, 6, 3], "hidden_sizes": [256, 512, 1024, 2048]})",
       R"({"hidden_act": "relu", "embedding_size": 64, "downsample_in_first_stage": false,
           "downsample_in_bottleneck": false})"}};
  return types;
}

/// Null if there is none.
const ClassifierType* classifier_type(std::string_view name) {
  const auto found = std::ranges::find(all_classifier_types(), name, &ClassifierType::name);
  return found == all_classifier_types().end() ? nullptr : &*found;
}

const ClassifierType* classifier_type_of(const Config& config) {
  return classifier_type(config.find<std::string>("model.kind").value_or(""));
}

Json with_defaults(const Json& json, const ClassifierType& type) {
  Json all = Json::parse(type.defaults);
  all.merge_patch(json);
  return all;
}

void shift_positions(Json& json, std::int64_t by) {
  constexpr const char* name = "max_position_embeddings";
  if (member(json, name).is_number_integer()) json[name] = json[name].get<std::int64_t>() + by;
}

Json resnet_stages(int depth) {
  const std::map<int, Json> blocks{
      {18, {2, 2, 2, 2}}, {34, {3, 4, 6, 3}}, {50, {3, 4, 6, 3}}, {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}};
  const int width = depth >= 50 ? 256 : 64;
  return {{"layer_type", depth >= 50 ? "bottleneck" : "basic"},
          {"depths", blocks.at(depth)},
          {"hidden_sizes", {width, 2 * width, 4 * width, 8 * width}}};
}

void adopt_resnet_stages(const Config& config, const Json& json, const std::filesystem::path& file) {
  for (const int depth : {18, 34, 50, 101, 152}) {
    Json changed = json;
    changed.update(resnet_stages(depth));
    if (changed != json) continue;
    config.get("model.depth", depth);
    config.get<std::string>("model.names", "transformers");
    return;
  }
  refuse_setting(file, "/depths", member(json, "depths"), "the blocks and widths of ResNet-18, 34, 50, 101 or 152");
}

void publish_labels(Json& json, const data::Signature& signature) {
  const bool is_number = signature.classes.empty();
  json.erase("num_labels");
  json["problem_type"] = is_number               ? "regression"
                         : signature.multi_label ? "multi_label_classification"
                                                 : "single_label_classification";
  json["id2label"] = json["label2id"] = Json::object();
  for (int id = 0; const std::string& name : is_number ? std::vector<std::string>{"LABEL_0"} : signature.classes) {
    json["id2label"][std::to_string(id)] = name;
    json["label2id"][name] = id++;
  }
}

}  // namespace

std::vector<std::string_view> classifier_types() {
  std::vector<std::string_view> names;
  std::ranges::transform(all_classifier_types(), std::back_inserter(names), &ClassifierType::name);
  return names;
}

bool is_transformers_classifier(const Config& config) {
  const ClassifierType* const type = classifier_type_of(config);
  return type != nullptr && (type->name != "resnet" || config.find<std::string>("model.names") == "transformers");
}

bool is_text_encoder(const Config& config) {
  const ClassifierType* const type = classifier_type_of(config);
  return type != nullptr && std::string_view(type->architecture).ends_with("SequenceClassification");
}

std::string classifier_head(const Config& config) {
  const auto kind = config.get<std::string>("model.kind");
  return kind == "resnet" ? "classifier.1" : kind.ends_with("roberta") ? "classifier.out_proj" : "classifier";
}

void adopt_classifier_config(const Config& config, const Json& json, const std::filesystem::path& file) {
  const ClassifierType& type = *classifier_type(json.at("model_type").get<std::string>());
  expect_settings(json, Json::parse(type.constants), type.name, file);
  adopt_kind(config, std::string(type.name));
  Json all = with_defaults(json, type);
  shift_positions(all, -type.unused_positions);
  adopt_fields(config, all, type.fields, file);
  if (type.name == "resnet") adopt_resnet_stages(config, all, file);
  if (const Json& positions = member(all, "max_position_embeddings"); positions.is_number()) {
    config.require(positions == config.get<std::int64_t>("model.context"), "model.context",
                   fmt::format("{}, as model.from has; to cut texts shorter, set data.context", positions.dump()));
  }
}

Json classifier_config(const Config& config, const data::Signature& signature, const Json& original) {
  const ClassifierType& type = *classifier_type_of(config);
  Json json = member(original, "model_type") == type.name ? original : Json::parse(type.constants);
  shift_positions(json, -type.unused_positions);
  publish_fields(json, config, type.fields);
  shift_positions(json, type.unused_positions);
  if (type.name == "resnet") json.update(resnet_stages(config.get<int>("model.depth")));
  if (!is_text_encoder(config) && !signature.classes.empty()) json["num_channels"] = signature.input.shape.front();
  json["model_type"] = type.name;
  json["architectures"] = Json::array({type.architecture});
  if (!signature.input.shape.empty()) publish_labels(json, signature);
  return json;
}

}  // namespace troupe::detail
