#include "troupe/jobs/detail/decoder_keys.hpp"

#include <fmt/format.h>

#include "troupe/core/detail/keys.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"
#include "troupe/models/gpt2.hpp"

namespace troupe::detail {
namespace {

double read_positive(const Config& config, std::string_view key, double fallback) {
  const double value = config.get(key, fallback);
  config.require(std::isfinite(value) && value > 0, key, "a positive number");
  return value;
}

double read_theta(const Config& config, std::string_view key) {
  const double theta = read_non_negative(config, key, 10000);
  config.require(theta >= 1, key, "at least 1");
  return theta;
}

void read_rope_scaling(const Config& config, std::string_view kind, models::Rope& rope) {
  constexpr std::string_view key = "model.rope_scaling";
  if (!config.find<std::string>(key)) return;
  if (kind_has_key(kind, "model.rope_factors")) {
    config.choice(key, {"longrope"});
    rope.factors = config.get<std::vector<double>>("model.rope_factors");
    config.require(2 * std::ssize(rope.factors) == rope.width && std::ranges::min(rope.factors) > 0,
                   "model.rope_factors", fmt::format("{} positive numbers", rope.width / 2));
    rope.gain = read_positive(config, "model.rope_gain", 1);
  } else if (config.choice(key, {"linear", "llama3"}) == "linear") {
    rope.factors.assign(rope.width / 2, read_positive(config, "model.rope_factor", 1));
  } else {
    models::Llama3Scaling scaling;
    scaling = {.factor = read_positive(config, "model.rope_factor", scaling.factor),
               .context = static_cast<double>(read_size(config, "model.rope_context", std::llround(scaling.context))),
               .low = read_positive(config, "model.rope_low", scaling.low),
               .high = read_positive(config, "model.rope_high", scaling.high)};
    config.require(scaling.high > scaling.low, "model.rope_high", "more than model.rope_low");
    rope.factors = factors_of(scaling, rope);
  }
}

/// What only some families have.
void read_particulars(const Config& config, models::DecoderOptions& options) {
  const auto has = [&](std::string_view key) { return kind_has_key(options.family.name, key); };
  const auto count = [&](std::string_view key) {
    const std::int64_t value = has(key) ? config.get<std::int64_t>(key, 0) : 0;
    config.require(value == 0 || is_size(value), key, "a number from 0 to 16777216");
    return value;
  };
  const auto cap = [&](std::string_view key) { return has(key) ? read_non_negative(config, key, 0) : 0; };
  options.window = count("model.window");
  options.full_every = count("model.full_every");
  options.unrotated_every = count("model.unrotated_every");
  options.attention_cap = cap("model.attention_cap");
  options.logit_cap = cap("model.logit_cap");
  if (has("model.query_scalar")) {
    options.attention_scale = 1 / std::sqrt(read_size(config, "model.query_scalar", options.head_width));
    config.require(options.window > 0, "model.window", "at least 1 for this kind of model");
  }
  if (has("model.window_rope_theta"))
    options.window_rope = {.theta = read_theta(config, "model.window_rope_theta"), .width = options.head_width};
  if (has("model.rope_share")) {
    const double share = read_positive(config, "model.rope_share", 1);
    options.rope.width = static_cast<std::int64_t>(std::min(share, 1.0) * static_cast<double>(options.head_width));
    config.require(share <= 1 && options.rope.width > 0 && options.rope.width % 2 == 0, "model.rope_share",
                   "a share of a head that is an even number of its elements");
  }
}

std::int64_t read_head_width(const Config& config, const models::TransformerOptions& sizes, std::string_view kind) {
  if (kind_has_key(kind, "model.head_width") && config.find<std::int64_t>("model.head_width")) {
    const std::int64_t width = read_size(config, "model.head_width", 0);
    config.require(width <= 256 && width % 2 == 0, "model.head_width", "an even number up to 256");
    return width;
  }
  const std::int64_t width = sizes.width / sizes.heads;
  config.require(sizes.width % sizes.heads == 0 && width <= 256, "model.width", "model.heads times a number up to 256");
  config.require(kind == "gpt2" || width % 2 == 0, "model.width", "model.heads times an even number");
  return width;
}

}  // namespace

models::DecoderOptions read_decoder(const Config& config) {
  const models::DecoderFamily family = read_row(config, "model.kind", models::decoder_families());
  const models::TransformerOptions sizes{.vocabulary = read_size(config, "model.vocab", 256),
                                         .context = read_size(config, "model.context", 128),
                                         .layers = read_size(config, "model.layers", 4),
                                         .heads = read_size(config, "model.heads", 4),
                                         .width = read_size(config, "model.width", 256),
                                         .dropout = read_fraction(config, "model.dropout", 0),
                                         .checkpoint_blocks = read_checkpointing(config)};
  config.require(sizes.layers <= 1024, "model.layers", "at most 1024");
  const std::int64_t head_width = read_head_width(config, sizes, family.name);
  if (family.like_gpt2) return models::gpt2_options(sizes);

  models::DecoderOptions options{.family = family,
                                 .transformer = sizes,
                                 .kv_heads = read_size(config, "model.kv_heads", sizes.heads),
                                 .head_width = head_width,
                                 .hidden = read_size(config, "model.hidden", (sizes.width * 8 / 3 + 63) / 64 * 64),
                                 .eps = read_non_negative(config, "model.eps", 1e-5),
                                 .tie_embeddings = config.get("model.tie_embeddings", true),
                                 .rope = {.theta = read_theta(config, "model.rope_theta"), .width = head_width}};
  config.require(sizes.heads % options.kv_heads == 0, "model.kv_heads", "a divisor of model.heads");
  read_particulars(config, options);
  read_rope_scaling(config, family.name, options.rope);
  return options;
}

}  // namespace troupe::detail
