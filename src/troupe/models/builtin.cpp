#include "troupe/models/builtin.hpp"

#include "troupe/core/detail/keys.hpp"
#include "troupe/data/hold_out.hpp"
#include "troupe/data/idx.hpp"
#include "troupe/data/random.hpp"
#include "troupe/data/text.hpp"
#include "troupe/models/cnn.hpp"
#include "troupe/models/gpt2.hpp"
#include "troupe/models/llama.hpp"
#include "troupe/models/resnet.hpp"

namespace troupe::models {
namespace {

using detail::read_fraction;
using detail::read_size;
using detail::read_sizes;

bool read_checkpointing(const Config& config) { return config.get("train.gradient_checkpointing", false); }

std::optional<double> read_held_out(const Config& config) {
  const auto fraction = config.find<double>("data.valid");
  config.require(!fraction || (*fraction > 0 && *fraction < 1), "data.valid", "a fraction between 0 and 1");
  return fraction;
}

/// Labelled images. `noise` is what the kind `random` stands for with this model.
data::Splits read_images(const Config& config, data::RandomOptions noise) {
  noise.seed = config.get<std::int64_t>("seed", 0);
  const bool random = config.choice("data.kind", {"idx", "random"}) == "random";
  const data::Splits splits = random ? data::random(noise) : data::idx(config.path("data.path"));
  const auto fraction = read_held_out(config);
  return fraction ? data::hold_out(splits, *fraction) : splits;
}

data::Splits read_tokens(const Config& config, const TransformerOptions& model) {
  if (config.choice("data.kind", {"text", "random"}) == "random") {
    const auto seed = static_cast<std::uint64_t>(config.get<std::int64_t>("seed", 0));
    return data::random_tokens({.context = model.context, .vocabulary = model.vocabulary, .seed = seed});
  }
  config.choice("data.tokenizer", {"bytes"}, "bytes");
  config.require(model.vocabulary >= 256, "model.vocab", "at least 256, a token for each byte");
  data::TextOptions text{.path = config.path("data.path"), .context = model.context};
  if (config.holds<std::string>("data.valid")) {
    text.valid = config.path("data.valid");
  } else if (const auto fraction = read_held_out(config)) {
    text.valid = *fraction;
  }
  return data::text(text);
}

Shape input_shape(const data::Splits& data) { return data.train->sample(0).input.type().shape; }

template <class Model>
Task classifier(const Model& model, const data::Splits& data) {
  return {model, data,
          [](const Model& net, const Batch& batch) { return classification(net(batch.inputs), batch.targets); }};
}

const Shape fashion_mnist{1, 28, 28};

Task mlp_task(const Config& config) {
  const data::Splits data = read_images(config, {.shape = fashion_mnist});
  return classifier(Mlp({.inputs = element_count(input_shape(data)),
                         .hidden = read_sizes(config, "model.hidden", {128}),
                         .outputs = data.classes,
                         .dropout = read_fraction(config, "model.dropout", 0)}),
                    data);
}

Task cnn_task(const Config& config) {
  const data::Splits data = read_images(config, {.shape = fashion_mnist});
  return classifier(Cnn({.image = input_shape(data),
                         .channels = read_sizes(config, "model.channels", {32, 64}),
                         .hidden = read_sizes(config, "model.hidden", {128}),
                         .classes = data.classes,
                         .dropout = read_fraction(config, "model.dropout", 0)}),
                    data);
}

Task resnet_task(const Config& config) {
  const data::Splits data = read_images(config, {.shape = {3, 224, 224}, .classes = 1000, .pool = 256});
  const int depth = config.get("model.depth", 50);
  config.require(std::ranges::count(std::array{18, 34, 50, 101, 152}, depth) == 1, "model.depth",
                 "18, 34, 50, 101 or 152");
  return classifier(ResNet({.depth = depth,
                            .channels = input_shape(data)[0],
                            .classes = data.classes,
                            .checkpoint_blocks = read_checkpointing(config)}),
                    data);
}

TransformerOptions read_transformer(const Config& config) {
  const TransformerOptions options{.vocabulary = read_size(config, "model.vocab", 256),
                                   .context = read_size(config, "model.context", 128),
                                   .layers = read_size(config, "model.layers", 4),
                                   .heads = read_size(config, "model.heads", 4),
                                   .width = read_size(config, "model.width", 256),
                                   .dropout = read_fraction(config, "model.dropout", 0),
                                   .checkpoint_blocks = read_checkpointing(config)};
  config.require(options.layers <= 1024, "model.layers", "at most 1024");
  config.require(options.width % options.heads == 0 && options.width / options.heads <= 256, "model.width",
                 "model.heads times a number up to 256");
  return options;
}

LlamaOptions read_llama(const Config& config) {
  const TransformerOptions transformer = read_transformer(config);
  const LlamaOptions options{.transformer = transformer,
                             .kv_heads = read_size(config, "model.kv_heads", transformer.heads),
                             .hidden = read_size(config, "model.hidden", (transformer.width * 8 / 3 + 63) / 64 * 64),
                             .rope_theta = detail::read_non_negative(config, "model.rope_theta", 10000),
                             .tie_embeddings = config.get("model.tie_embeddings", true)};
  config.require(transformer.heads % options.kv_heads == 0, "model.kv_heads", "a divisor of model.heads");
  config.require(transformer.width / transformer.heads % 2 == 0, "model.width", "model.heads times an even number");
  config.require(options.rope_theta >= 1, "model.rope_theta", "at least 1");
  return options;
}

Task language_task(const Config& config) {
  const auto model = builtin_language_model(config);
  return {static_cast<const nn::Module&>(*model), read_tokens(config, model->options()),
          [model](const nn::Module& /*same*/, const Batch& batch) {
            return classification((*model)(batch.inputs), batch.targets);
          }};
}

}  // namespace

std::shared_ptr<const LanguageModel> builtin_language_model(const Config& config) {
  if (config.choice("model.kind", {"gpt2", "llama"}) == "gpt2") return std::make_shared<Gpt2>(read_transformer(config));
  return std::make_shared<Llama>(read_llama(config));
}

Task builtin_task(const Config& config) {
  struct Kind {
    std::string_view name;
    Task (*make)(const Config&);
  };
  static constexpr Kind kinds[] = {
      {"mlp", mlp_task}, {"cnn", cnn_task}, {"resnet", resnet_task}, {"gpt2", language_task}, {"llama", language_task}};
  return detail::read_row(config, "model.kind", kinds).make(config);
}

}  // namespace troupe::models
