#include "troupe/jobs/detail/gguf/architecture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/error.hpp"
#include "troupe/jobs/detail/decoder_config.hpp"
#include "troupe/models/rope.hpp"

namespace troupe::detail::gguf {
namespace {

constexpr Family families[] = {
    {.model_type = "gpt2", .architecture = "gpt2", .like_gpt2 = true},
    {.model_type = "llama", .architecture = "llama", .turns_neighbours = true},
    {.model_type = "mistral", .architecture = "llama", .turns_neighbours = true},
    {.model_type = "smollm3", .architecture = "smollm3", .turns_neighbours = true},
    {.model_type = "qwen2", .architecture = "qwen2"},
    {.model_type = "qwen3", .architecture = "qwen3"},
    {.model_type = "gemma2", .architecture = "gemma2", .like_gemma = true, .blocks_of_largest = 46},
    {.model_type = "gemma3_text", .architecture = "gemma3", .like_gemma = true, .blocks_of_largest = 62},
    {.model_type = "phi3", .architecture = "phi3"}};

[[noreturn]] void refuse(std::string_view name, const Json& value, std::string_view expected) {
  throw InputError(fmt::format("config.json: \"{}\" is {:.200}, and GGUF needs {}", name, value.dump(), expected));
}

double number(const Json& settings, std::string_view name, std::optional<double> fallback = {}) {
  const Json& value = member(settings, name);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value < 0 || value > 1e30) refuse(name, value, "a number that is not negative");
  return value.get<double>();
}

std::uint32_t size(const Json& settings, std::string_view name, std::optional<std::uint32_t> fallback = {}) {
  const Json& value = member(settings, name);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number_integer() || value < 1 || value > 1 << 30) refuse(name, value, "a positive whole number");
  return value.get<std::uint32_t>();
}

/// Works out an Architecture from a config.json whose settings have their defaults and one spelling.
class Description {
 public:
  Description(const Family& family, Json config) : config_(std::move(config)), made_{.family = family} {}

  Architecture of_gpt2() {
    const std::uint32_t width = size(config_, "n_embd");
    set_sizes(size(config_, "n_layer"), width, 4 * width, size(config_, "n_head"), size(config_, "n_positions"));
    set("attention.layer_norm_epsilon", real("layer_norm_epsilon", 1e-5));
    return std::move(made_);
  }

  Architecture of_rotary_model(std::uint32_t context) {
    const std::uint32_t width = size(config_, "hidden_size");
    const std::uint32_t heads = size(config_, "num_attention_heads");
    const std::uint32_t head_width = size(config_, "head_dim", width / heads);
    made_.head_width = head_width;
    set_sizes(size(config_, "num_hidden_layers"), width, size(config_, "intermediate_size"), heads, context);
    set("attention.head_count_kv", size(config_, "num_key_value_heads", heads));
    set("attention.key_length", head_width);
    set("attention.value_length", head_width);
    set("attention.layer_norm_rms_epsilon", real("rms_norm_eps", 1e-5));
    describe_rope();
    if (is("phi3")) set("attention.sliding_window", size(config_, "sliding_window", 0));
    if (made_.family.like_gemma) describe_gemma();
    if (is("smollm3") && member(config_, "no_rope_layer_interval") != 4) {
      refuse("no_rope_layer_interval", config_["no_rope_layer_interval"], "4");
    }
    return std::move(made_);
  }

 private:
  bool is(std::string_view architecture) const { return made_.family.architecture == architecture; }

  float real(std::string_view name, std::optional<double> fallback = {}) const {
    return static_cast<float>(number(config_, name, fallback));
  }

  void set(std::string_view key, Value value) {
    made_.keys[fmt::format("{}.{}", made_.family.architecture, key)] = std::move(value);
  }

  void set_sizes(std::uint32_t blocks, std::uint32_t width, std::uint32_t hidden, std::uint32_t heads,
                 std::uint32_t context) {
    made_.heads = heads;
    made_.keys["general.architecture"] = std::string(made_.family.architecture);
    set("block_count", blocks);
    set("embedding_length", width);
    set("feed_forward_length", hidden);
    set("attention.head_count", heads);
    set("context_length", context);
  }

  void describe_rope() {
    const double share = std::min(number(config_, "partial_rotary_factor", 1), 1.0);
    const models::Rope rope{.theta = number(config_, "rope_theta", 1e4),
                            .width = static_cast<std::int64_t>(share * static_cast<double>(made_.head_width))};
    set("rope.freq_base", static_cast<float>(rope.theta));
    set("rope.dimension_count", static_cast<std::uint32_t>(rope.width));
    const Json& scaling = member(config_, "rope_scaling");
    const Json& type = member(scaling, "rope_type");
    if (type == "linear") {
      set("rope.scaling.type", std::string("linear"));
      set("rope.scaling.factor", static_cast<float>(number(scaling, "factor")));
    } else if (type == "llama3" && is("llama")) {
      const auto factors = factors_of({number(scaling, "factor"), number(scaling, "original_max_position_embeddings"),
                                       number(scaling, "low_freq_factor"), number(scaling, "high_freq_factor")},
                                      rope);
      made_.rope_tensors["rope_freqs.weight"].assign(factors.begin(), factors.end());
    } else if (type == "longrope") {
      set("rope.scaling.original_context_length", size(config_, "original_max_position_embeddings"));
      set("rope.scaling.attn_factor", static_cast<float>(number(scaling, "attention_factor")));
      for (const std::string length : {"long", "short"}) {
        const Json& factors = member(scaling, length + "_factor");
        if (!factors.is_array() || std::ssize(factors) != rope.width / 2 ||
            !std::ranges::all_of(factors, &Json::is_number)) {
          refuse(length + "_factor", factors, fmt::format("{} numbers", rope.width / 2));
        }
        factors.get_to(made_.rope_tensors["rope_factors_" + length + ".weight"]);
      }
    } else if (!scaling.is_null()) {
      refuse("rope_scaling", scaling, "none or \"linear\" for this family");
    }
  }

  void describe_gemma() {
    const std::uint32_t blocks = size(config_, "num_hidden_layers");
    const std::int64_t assumed =
        blocks == made_.family.blocks_of_largest ? size(config_, "hidden_size") / made_.heads : made_.head_width;
    made_.query_gain =
        std::sqrt(static_cast<float>(assumed) / static_cast<float>(size(config_, "query_pre_attn_scalar")));
    set("attention.sliding_window", size(config_, "sliding_window"));
    const bool has_only_windows = member(config_, "sliding_window_pattern") == 0;
    set("attention.sliding_window_pattern", has_only_windows ? blocks + 1 : size(config_, "sliding_window_pattern"));
    if (is("gemma3")) {
      set("rope.freq_base_swa", real("rope_local_base_freq"));
      set("final_logit_softcapping", real("final_logit_softcapping", 0));
      return;
    }
    if (member(config_, "tie_word_embeddings") == false) refuse("tie_word_embeddings", false, "true for Gemma 2");
    // llama.cpp always caps both, and a cap this high changes nothing.
    for (const char* const cap : {"attn_logit_softcapping", "final_logit_softcapping"}) set(cap, real(cap, 1e6));
  }

  Json config_;
  Architecture made_;
};

}  // namespace

Architecture architecture_of(const Json& config) {
  const Json& type = member(config, "model_type");
  const auto* const family = std::ranges::find_if(families, [&](const Family& row) { return type == row.model_type; });
  if (family == std::end(families)) refuse("model_type", type, "a family of language models");
  Json complete = complete_decoder_config(config);
  if (family->like_gpt2) return Description(*family, std::move(complete)).of_gpt2();
  // Troupe keeps to LongRoPE's short context, and llama.cpp need not.
  const std::uint32_t context = size(config, "max_position_embeddings", size(complete, "max_position_embeddings"));
  return Description(*family, std::move(complete)).of_rotary_model(context);
}

}  // namespace troupe::detail::gguf
