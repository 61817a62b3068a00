#include "troupe/models/decoder_family.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::models {
namespace {

using Norm = DecoderFamily::Norm;
using Activation = DecoderFamily::Activation;
using Biases = DecoderFamily::Biases;

constexpr DecoderNames gpt2_names{.body = "transformer.",
                                  .tokens = "wte",
                                  .positions = "wpe",
                                  .blocks = "h",
                                  .final_norm = "ln_f",
                                  .attention_norm = "ln_1",
                                  .query_key_value = "attn.c_attn",
                                  .attention_out = "attn.c_proj",
                                  .mlp_norm = "ln_2",
                                  .mlp_in = "mlp.c_fc",
                                  .mlp_out = "mlp.c_proj"};

constexpr DecoderNames gemma_names{.attention_out_norm = "post_attention_layernorm",
                                   .mlp_norm = "pre_feedforward_layernorm",
                                   .mlp_out_norm = "post_feedforward_layernorm"};

constexpr DecoderNames with_head_norms(DecoderNames names) {
  names.query_norm = "self_attn.q_norm";
  names.key_norm = "self_attn.k_norm";
  return names;
}

constexpr DecoderFamily family_rows[] = {
    {.name = "gpt2",
     .names = gpt2_names,
     .norm = Norm::layer,
     .activation = Activation::gelu,
     .biases = Biases::all,
     .like_gpt2 = true},
    {.name = "llama"},
    {.name = "mistral"},
    {.name = "smollm3"},
    {.name = "qwen2", .biases = Biases::query_key_value},
    {.name = "qwen3", .names = with_head_norms({})},
    {.name = "gemma2",
     .names = gemma_names,
     .norm = Norm::rms_from_zero,
     .activation = Activation::geglu,
     .scales_embedding = true},
    {.name = "gemma3",
     .names = with_head_norms(gemma_names),
     .norm = Norm::rms_from_zero,
     .activation = Activation::geglu,
     .scales_embedding = true},
    {.name = "phi3", .names = {.query_key_value = "self_attn.qkv_proj", .mlp_in = "mlp.gate_up_proj"}}};

}  // namespace

std::span<const DecoderFamily> decoder_families() { return family_rows; }

const DecoderFamily& decoder_family(std::string_view name) {
  const auto* const found = std::ranges::find(family_rows, name, &DecoderFamily::name);
  if (found == std::end(family_rows)) throw InputError(fmt::format("there is no family of decoders named {:?}", name));
  return *found;
}

}  // namespace troupe::models
