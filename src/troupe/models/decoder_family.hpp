#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace troupe::models {

/// The names of a decoder's tensors, as Hugging Face's transformers has them. Those from `attention_norm` on are within
/// a block, and an empty one stands for a layer that the family lacks.
struct DecoderNames {
  std::string_view body = "model.";
  std::string_view tokens = "embed_tokens";
  std::string_view positions;  ///< A learnt table, in place of rotary positions.
  std::string_view blocks = "layers";
  std::string_view final_norm = "norm";

  std::string_view attention_norm = "input_layernorm";
  std::string_view query_key_value;  ///< One matrix, in place of q_proj, k_proj and v_proj.
  std::string_view query_norm, key_norm;
  std::string_view attention_out = "self_attn.o_proj";
  std::string_view attention_out_norm;
  std::string_view mlp_norm = "post_attention_layernorm";
  std::string_view mlp_in;  ///< One matrix, in place of gate_proj and up_proj.
  std::string_view mlp_out = "mlp.down_proj";
  std::string_view mlp_out_norm;
};

/// What a published family of decoders is made of, whatever its sizes. The defaults are Llama's.
struct DecoderFamily {
  enum class Norm : std::uint8_t { rms, rms_from_zero, layer };  ///< `rms_from_zero` scales by 1 + weight.
  enum class Activation : std::uint8_t { swiglu, geglu, gelu };
  enum class Biases : std::uint8_t { none, query_key_value, all };

  std::string_view name;
  DecoderNames names;
  Norm norm = Norm::rms;
  Activation activation = Activation::swiglu;
  Biases biases = Biases::none;
  bool scales_embedding = false;  ///< By the root of the width.

  /// As GPT-2 does: matrices are [in, out], what adds to the residual stream starts smaller, and dropout acts on that
  /// too and not only on the attention weights.
  bool like_gpt2 = false;
};

std::span<const DecoderFamily> decoder_families();

/// Throws an InputError for a name that none has.
const DecoderFamily& decoder_family(std::string_view name);

}  // namespace troupe::models
