#include "troupe/jobs/detail/classifier_task.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/core/detail/patterns.hpp"
#include "troupe/jobs/detail/classifier_config.hpp"
#include "troupe/jobs/detail/decoder_keys.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/packed_texts.hpp"
#include "troupe/jobs/detail/supervised_task.hpp"
#include "troupe/models/resnet.hpp"
#include "troupe/models/text_classifier.hpp"
#include "troupe/models/vit.hpp"
#include "troupe/train/detail/traced_task.hpp"

namespace troupe::detail {
namespace {

const data::RandomOptions imagenet{.shape = {3, 224, 224}, .classes = 1000, .pool = 256};

/// `texts_of` makes of a batch what the model takes.
template <class Model, class TextsOf>
Task text_task(const Head& head, const Model& model, const data::Splits& data, TextsOf texts_of) {
  return {model, data, [head, texts_of](const Model& net, const Batch& batch) {
            const Tensor features = net.features(texts_of(batch));
            Output output = head(net.classify(features), batch.targets);
            output.embeddings = features;
            return output;
          }};
}

models::EncoderOptions read_encoder(const Config& config, models::EncoderOptions usual) {
  usual.layers = read_size(config, "model.layers", usual.layers);
  usual.heads = read_size(config, "model.heads", usual.heads);
  usual.width = read_size(config, "model.width", usual.width);
  config.require(usual.layers <= 1024, "model.layers", "at most 1024");
  config.require(usual.width % usual.heads == 0 && usual.width / usual.heads <= 256, "model.width",
                 "model.heads times a number up to 256");
  usual.hidden = 4 * usual.width;
  usual.dropout = read_fraction(config, "model.dropout", usual.dropout);
  return usual;
}

/// A family whose config.json lacks a setting has no key for it either.
models::EncoderOptions read_published_encoder(const Config& config, const models::EncoderOptions& usual) {
  const auto kind = config.get<std::string>("model.kind");
  models::EncoderOptions options = read_encoder(config, usual);
  if (kind != "dinov2") options.hidden = read_size(config, "model.hidden", options.hidden);
  if (kind != "distilbert") options.eps = read_non_negative(config, "model.eps", usual.eps);
  options.attention_dropout = read_fraction(config, "model.attention_dropout", usual.dropout);
  options.checkpoint_blocks = read_checkpointing(config);
  return options;
}

models::BertFamily bert_family(const Config& config) {
  const auto kind = config.get<std::string>("model.kind");
  return kind == "bert"         ? models::BertFamily()
         : kind == "distilbert" ? models::BertFamily::distilbert()
                                : models::BertFamily::roberta();
}

/// The usual rate would wipe out what a pretrained encoder knows. So with Adam the body gets a small one, the last
/// layer the usual one, and both a warm-up and a decay. A job's own rate or schedule changes only that.
void suggest_rates(const Config& config, const data::Splits& data, const std::string& blocks, double body_rate) {
  const auto keys = config.entries();
  const bool has_adam = !keys.contains("optimizer.kind") || keys.at("optimizer.kind").starts_with("\"adam");
  if (!keys.contains("model.from") || !data.train || !has_adam) return;

  constexpr double head_rate = 1e-3;
  const std::string last_block = fmt::format("{}.{}.weight", blocks, config.get<std::int64_t>("model.layers") - 1);
  const bool is_frozen = matches(read_words(config, "model.freeze"), last_block);
  const double usual = keys.contains("lora.rank") ? 10 * body_rate : is_frozen ? 5 * head_rate : body_rate;
  const double rate = read_non_negative(config, "optimizer.lr", usual);
  const auto is_of_group = [](const auto& entry) { return entry.first.starts_with("optimizer.groups."); };
  if (rate > 0 && std::max(rate, usual) < head_rate && std::ranges::none_of(keys, is_of_group)) {
    config.get("optimizer.groups.head.match", classifier_head(config));
    config.get("optimizer.groups.head.lr", head_rate * std::min(rate / usual, 1.0));
  }

  if (keys.contains("schedule.kind")) return;
  const std::int64_t epoch = data.train->size() / config.get<std::int64_t>("train.batch");
  config.get<std::string>("schedule.kind", "linear");
  config.get("schedule.warmup",
             std::min({std::int64_t{300}, epoch, config.find<std::int64_t>("train.steps").value_or(epoch)}) / 3);
}

}  // namespace

Task resnet_task(const Config& config, const StartingPoint& start) {
  const bool transformers_names = config.find<std::string>("model.names") &&
                                  config.choice("model.names", {"torchvision", "transformers"}) == "transformers";
  const data::Splits data = read_samples(config, start, {"images", "idx", "random"}, imagenet);
  const data::Signature signature = signature_of(data);
  const int depth = config.get("model.depth", 50);
  config.require(std::ranges::count(std::array{18, 34, 50, 101, 152}, depth) == 1, "model.depth",
                 "18, 34, 50, 101 or 152");
  const models::ResNet model({.depth = depth,
                              .channels = signature.input.shape[0],
                              .classes = data.classes,
                              .checkpoint_blocks = read_checkpointing(config),
                              .transformers_names = transformers_names});
  const std::string head = classifier_head(config);
  start.apply(model, transformers_names ? StartingPoint::Anatomy{.head = head,
                                                                 .classes = signature.classes,
                                                                 .body = "resnet.",
                                                                 .optional = {head},
                                                                 .signature = signature}
                                        : StartingPoint::Anatomy{.head = "fc", .classes = signature.classes});
  return supervised_task(config, model, data);
}

Task text_classifier_task(const Config& config, const StartingPoint& start) {
  const data::Splits data = read_labelled_texts(config, start);
  const data::Signature signature = signature_of(data);
  const Head head(config, data);
  const auto sizes = read_encoder(config, {.layers = 2, .heads = 4, .width = 128, .dropout = 0.1});
  const models::TextClassifier model({.vocabulary = signature.vocabulary,
                                      .context = element_count(signature.input.shape),
                                      .layers = sizes.layers,
                                      .heads = sizes.heads,
                                      .width = sizes.width,
                                      .classes = head.outputs(),
                                      .dropout = sizes.dropout});
  start.apply(model, {.head = "head", .classes = signature.classes});
  return text_task(head, model, data, [](const Batch& batch) { return batch.inputs; });
}

Task bert_task(const Config& config, const StartingPoint& start) {
  models::BertOptions options{.family = bert_family(config),
                              .encoder = read_published_encoder(config, {.dropout = 0.1})};
  const models::BertFamily& family = options.family;
  options.context = read_size(config, "model.context", options.context);
  options.token_types = family.name == "distilbert" ? 0 : read_size(config, "model.token_types", 2);
  options.head_dropout = read_fraction(config, "model.head_dropout", options.encoder.dropout);
  config.get<std::string>("data.kind", "csv");
  const data::Splits data = read_encoded_texts(config, start, options.context);
  const data::Signature signature = signature_of(data);
  options.vocabulary = read_size(config, "model.vocab", signature.vocabulary);
  config.require(options.vocabulary >= signature.vocabulary, "model.vocab",
                 fmt::format("at least the tokenizer's {} tokens", signature.vocabulary));
  const Head head(config, data);
  options.outputs = head.outputs();

  const models::Bert model(options);
  const std::string blocks = fmt::format("{}.{}", family.body, family.blocks);
  // What pretraining or another task has put on top, and tables that follow from the sizes.
  start.apply(model,
              {.head = std::string(family.head),
               .classes = signature.classes,
               .body = fmt::format("{}.", family.body),
               .ignore = {"cls", "lm_head", "vocab_*", "qa_outputs", "pooler", "roberta.pooler", "classifier.weight",
                          "classifier.bias", "*embeddings.position_ids", "*embeddings.token_type_ids"},
               .blocks = blocks,
               .optional = {std::string(family.pooler), std::string(family.head)},
               .signature = signature});
  suggest_rates(config, data, blocks,
                options.encoder.width <= 512   ? 1e-4
                : options.encoder.width <= 768 ? 4e-5
                                               : 1.5e-5);
  const auto texts_of = [](const Batch& batch) { return packed_texts(batch.inputs, batch.targets.size(0)); };
  return TracedTask::with_packing(text_task(head, model, data, texts_of), text_packing(signature.input.shape.back()));
}

Task vit_task(const Config& config, const StartingPoint& start) {
  const auto kind = config.get<std::string>("model.kind");
  const bool is_dino = kind == "dinov2";
  if (config.get<std::string>("data.kind", "images") == "images" && !is_dino &&
      config.find<std::int64_t>("model.image_size"))
    config.get("data.size", config.get<std::int64_t>("model.image_size"));
  const data::Splits data = read_samples(config, start, {"images", "idx", "random"}, imagenet);
  const data::Signature signature = signature_of(data);
  const Shape& image = signature.input.shape;
  const models::VitOptions options{
      .family = is_dino ? models::VitOptions::Family::dinov2 : models::VitOptions::Family::vit,
      .encoder = read_published_encoder(config, {.eps = is_dino ? 1e-6 : 1e-12}),
      .channels = image.at(0),
      .patch = read_size(config, "model.patch", is_dino ? 14 : 16),
      .image_size = read_size(config, "model.image_size", image.at(1)),
      .outputs = data.classes};
  config.require(options.patch <= std::min({options.image_size, image.at(1), image.at(2)}), "model.patch",
                 "at most the images' size");
  // transformers' ViT would refuse the export's images.
  config.require(is_dino || image == Shape{image.at(0), options.image_size, options.image_size}, "data.size",
                 fmt::format("{}, which is model.image_size; only dinov2 takes other sizes", options.image_size));

  const models::Vit model(options);
  start.apply(model, {.head = "classifier",
                      .classes = signature.classes,
                      .body = kind + ".",
                      .ignore = {"pooler", "vit.pooler"},
                      .blocks = kind + ".encoder.layer",
                      .optional = {"classifier"},
                      .signature = signature});
  suggest_rates(config, data, kind + ".encoder.layer", is_dino ? 1e-5 : 5e-5);
  return supervised_task(config, model, data);
}

}  // namespace troupe::detail
