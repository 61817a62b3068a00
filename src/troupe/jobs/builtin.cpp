#include "troupe/jobs/builtin.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/data/tokenizer.hpp"
#include "troupe/jobs/detail/job_data.hpp"
#include "troupe/jobs/detail/starting_point.hpp"
#include "troupe/models/cnn.hpp"
#include "troupe/models/gpt2.hpp"
#include "troupe/models/llama.hpp"
#include "troupe/models/resnet.hpp"
#include "troupe/models/text_classifier.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::jobs {
namespace {

using namespace models;
using detail::read_fraction;
using detail::read_size;
using detail::read_sizes;
using detail::signature_of;
using detail::StartingPoint;

/// No default is written into the job, since a job without the key leaves the choice to `train.strategy = "auto"`.
bool read_checkpointing(const Config& config) {
  return config.find<bool>("train.gradient_checkpointing").value_or(false);
}

template <class Model>
Task classifier(const Model& model, const data::Splits& data) {
  return {model, data,
          [](const Model& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
}

/// The net and the loss work in deviations from the targets' mean, so that one learning rate suits any unit.
Task regressor(const Mlp& model, const data::Splits& data) {
  const data::Signature signature = signature_of(data);
  return {model, data,
          [mean = signature.target_mean, deviation = signature.target_deviation](const Mlp& net, const Batch& batch) {
            Output output = regression(flatten(net(batch.inputs)), (batch.targets - mean) / deviation);
            output.predictions = mean + (deviation * output.predictions);
            output.targets = batch.targets;
            return output;
          }};
}

const Shape fashion_mnist{1, 28, 28};

Task mlp_task(const Config& config, const StartingPoint& start) {
  const data::Splits data =
      detail::read_samples(config, start, {"csv", "images", "idx", "random"}, {.shape = fashion_mnist});
  const Mlp model({.inputs = signature_of(data).input.size(),
                   .hidden = read_sizes(config, "model.hidden", {128}),
                   .outputs = std::max<std::int64_t>(data.classes, 1),
                   .dropout = read_fraction(config, "model.dropout", 0),
                   .embedded = signature_of(data).embedded});
  start.apply(model, {.head = "head", .classes = signature_of(data).classes});
  return data.classes > 0 ? classifier(model, data) : regressor(model, data);
}

Task cnn_task(const Config& config, const StartingPoint& start) {
  const data::Splits data = detail::read_samples(config, start, {"images", "idx", "random"}, {.shape = fashion_mnist});
  const Cnn model({.image = signature_of(data).input.shape,
                   .channels = read_sizes(config, "model.channels", {32, 64}),
                   .hidden = read_sizes(config, "model.hidden", {128}),
                   .classes = data.classes,
                   .dropout = read_fraction(config, "model.dropout", 0)});
  start.apply(model, {.head = "head", .classes = signature_of(data).classes});
  return classifier(model, data);
}

Task resnet_task(const Config& config, const StartingPoint& start) {
  const data::Splits data = detail::read_samples(config, start, {"images", "idx", "random"},
                                                 {.shape = {3, 224, 224}, .classes = 1000, .pool = 256});
  const int depth = config.get("model.depth", 50);
  config.require(std::ranges::count(std::array{18, 34, 50, 101, 152}, depth) == 1, "model.depth",
                 "18, 34, 50, 101 or 152");
  const ResNet model({.depth = depth,
                      .channels = signature_of(data).input.shape[0],
                      .classes = data.classes,
                      .checkpoint_blocks = read_checkpointing(config)});
  start.apply(model, {.head = "fc", .classes = signature_of(data).classes});
  return classifier(model, data);
}

template <class Options>
void check_transformer(const Config& config, const Options& options) {
  config.require(options.layers <= 1024, "model.layers", "at most 1024");
  config.require(options.width % options.heads == 0 && options.width / options.heads <= 256, "model.width",
                 "model.heads times a number up to 256");
}

Task text_task(const Config& config, const StartingPoint& start) {
  const data::Splits data = detail::read_labelled_texts(config, start);
  const data::Signature signature = signature_of(data);
  const TextClassifierOptions options{.vocabulary = signature.vocabulary,
                                      .context = element_count(signature.input.shape),
                                      .layers = read_size(config, "model.layers", 2),
                                      .heads = read_size(config, "model.heads", 4),
                                      .width = read_size(config, "model.width", 128),
                                      .classes = std::ssize(signature.classes),
                                      .dropout = read_fraction(config, "model.dropout", 0.1)};
  check_transformer(config, options);
  const TextClassifier model(options);
  start.apply(model, {.head = "head", .classes = signature.classes});
  return classifier(model, data);
}

TransformerOptions read_transformer(const Config& config) {
  const TransformerOptions options{.vocabulary = read_size(config, "model.vocab", 256),
                                   .context = read_size(config, "model.context", 128),
                                   .layers = read_size(config, "model.layers", 4),
                                   .heads = read_size(config, "model.heads", 4),
                                   .width = read_size(config, "model.width", 256),
                                   .dropout = read_fraction(config, "model.dropout", 0),
                                   .checkpoint_blocks = read_checkpointing(config)};
  check_transformer(config, options);
  return options;
}

LlamaOptions read_llama(const Config& config) {
  const TransformerOptions transformer = read_transformer(config);
  const LlamaOptions options{.transformer = transformer,
                             .kv_heads = read_size(config, "model.kv_heads", transformer.heads),
                             .hidden = read_size(config, "model.hidden", (transformer.width * 8 / 3 + 63) / 64 * 64),
                             .rope_theta = detail::read_non_negative(config, "model.rope_theta", 10000),
                             .eps = detail::read_non_negative(config, "model.eps", 1e-5),
                             .tie_embeddings = config.get("model.tie_embeddings", true)};
  config.require(transformer.heads % options.kv_heads == 0, "model.kv_heads", "a divisor of model.heads");
  config.require(transformer.width / transformer.heads % 2 == 0, "model.width", "model.heads times an even number");
  config.require(options.rope_theta >= 1, "model.rope_theta", "at least 1");
  return options;
}

std::shared_ptr<const LanguageModel> language_model(const Config& config, const StartingPoint& start) {
  if (config.choice("model.kind", {"gpt2", "llama"}) == "gpt2") {
    const auto model = std::make_shared<Gpt2>(read_transformer(config));
    start.apply(*model, {.body = "transformer.",
                         .tied_embedding = "transformer.wte.weight",
                         .ignore = {"*.attn.bias", "*.attn.masked_bias"},  // Causal masks.
                         .lora = {.match = {"transformer.h"}, .transposed = true}});
    return model;
  }
  const LlamaOptions options = read_llama(config);
  const auto model = std::make_shared<Llama>(options);
  start.apply(*model, {.body = "model.",
                       .tied_embedding = options.tie_embeddings ? "model.embed_tokens.weight" : "",
                       .ignore = {"*.rotary_emb.inv_freq"},
                       .lora = {.match = {"model.layers"}}});
  return model;
}

Task language_task(const Config& config, const StartingPoint& start) {
  const std::int64_t longest = read_size(config, "model.context", 128);
  const std::int64_t vocabulary = config.find<std::int64_t>("model.vocab") ? read_size(config, "model.vocab", 0) : 256;
  const data::Splits data = detail::read_running_text(config, start, longest, vocabulary);
  const std::int64_t tokens = data.preparation ? data.preparation->signature().vocabulary : vocabulary;
  config.require(read_size(config, "model.vocab", tokens) >= tokens, "model.vocab",
                 fmt::format("at least {}, which is how many tokens the tokenizer has", tokens));

  const auto model = language_model(config, start);
  SequenceOptions options;
  if (const data::Tokenizer* const tokenizer = data.preparation ? data.preparation->tokenizer() : nullptr) {
    options.spelling.decode = std::bind_front(&data::Tokenizer::decode, *tokenizer);
  }
  return {static_cast<const nn::Module&>(*model), data,
          [model, options](const nn::Module& /*same*/, const Batch& batch) {
            return sequence((*model)(batch.inputs), batch.targets, options);
          }};
}

}  // namespace

std::shared_ptr<const LanguageModel> builtin_language_model(const Config& config) {
  return language_model(config, StartingPoint(config));
}

Task builtin_task(const Config& config) {
  struct Kind {
    std::string_view name;
    Task (*make)(const Config&, const StartingPoint&);
  };
  static constexpr Kind kinds[] = {{"mlp", mlp_task},       {"cnn", cnn_task},        {"resnet", resnet_task},
                                   {"gpt2", language_task}, {"llama", language_task}, {"text-classifier", text_task}};
  const StartingPoint start(config);
  return detail::read_row(config, "model.kind", kinds).make(config, start);
}

}  // namespace troupe::jobs
