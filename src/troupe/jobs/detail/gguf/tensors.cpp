#include "troupe/jobs/detail/gguf/tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "troupe/core/error.hpp"

namespace troupe::detail::gguf {
namespace {

using Names = std::map<std::string_view, std::string_view>;

const Names outer_layers{{"embed_tokens", "token_embd"}, {"wte", "token_embd"},   {"wpe", "position_embd"},
                         {"norm", "output_norm"},        {"ln_f", "output_norm"}, {"lm_head", "output"}};

const Names block_layers{{"input_layernorm", "attn_norm"},
                         {"self_attn.q_proj", "attn_q"},
                         {"self_attn.k_proj", "attn_k"},
                         {"self_attn.v_proj", "attn_v"},
                         {"self_attn.qkv_proj", "attn_qkv"},
                         {"self_attn.q_norm", "attn_q_norm"},
                         {"self_attn.k_norm", "attn_k_norm"},
                         {"self_attn.o_proj", "attn_output"},
                         {"post_attention_layernorm", "ffn_norm"},
                         {"pre_feedforward_layernorm", "ffn_norm"},
                         {"mlp.gate_proj", "ffn_gate"},
                         {"mlp.up_proj", "ffn_up"},
                         {"mlp.gate_up_proj", "ffn_up"},
                         {"mlp.down_proj", "ffn_down"},
                         {"post_feedforward_layernorm", "post_ffw_norm"},
                         {"ln_1", "attn_norm"},
                         {"attn.c_attn", "attn_qkv"},
                         {"attn.c_proj", "attn_output"},
                         {"ln_2", "ffn_norm"},
                         {"mlp.c_fc", "ffn_up"},
                         {"mlp.c_proj", "ffn_down"}};

/// What llama.cpp calls a tensor: "blk.3." or nothing, a layer, and ".weight" or ".bias".
struct Name {
  std::string block;
  std::string_view layer;
  std::string_view kind;
};

Name name_in_gguf(std::string_view saved, const Family& family) {
  std::string_view rest = saved;
  const auto skip = [&](std::string_view prefix) {
    const bool is_there = rest.starts_with(prefix);
    if (is_there) rest.remove_prefix(prefix.size());
    return is_there;
  };
  Name name{.kind = saved.ends_with(".bias") ? ".bias" : ".weight"};
  skip(family.like_gpt2 ? "transformer." : "model.");
  if (skip(family.like_gpt2 ? "h." : "layers.")) {
    const std::string_view number = rest.substr(0, rest.find('.') + 1);
    name.block = fmt::format("blk.{}", number);
    skip(number);
  }
  const Names& names = name.block.empty() ? outer_layers : block_layers;
  const auto found = names.find(rest.substr(0, rest.rfind(name.kind)));
  if (found == names.end() || !saved.ends_with(name.kind)) {
    throw InputError(fmt::format("the tensor {:.200?} has no place in GGUF", saved));
  }
  name.layer = family.like_gemma && found->first == "post_attention_layernorm" ? "post_attention_norm" : found->second;
  return name;
}

/// How the rows in the file come from a saved vector or matrix.
struct Layout {
  bool is_transposed = false;
  std::int64_t paired_width = 0;  ///< The rows of a head's two halves take turns; 0 if they do not.
  float offset = 0;               ///< Added before the gain.
  float gain = 1;
};

void copy_rows(const HostTensor& tensor, const Shape& shape, const Layout& layout, const RowSink& sink) {
  const std::span<const float> values = tensor.values<float>();
  const std::int64_t rows = shape.size() == 2 ? shape[0] : 1;
  const std::int64_t head = layout.paired_width;
  std::vector<float> row(shape.back());
  for (std::int64_t place = 0; place < rows; ++place) {
    const std::int64_t from = head == 0 ? place : (place / head * head) + (place % 2 * head / 2) + (place % head / 2);
    const float* const first = &values[layout.is_transposed ? from : from * shape.back()];
    const std::int64_t stride = layout.is_transposed ? rows : 1;
    for (std::int64_t i = 0; i < shape.back(); ++i) row[i] = first[i * stride];
    if (layout.offset != 0 || layout.gain != 1) {
      for (float& value : row) value = (value + layout.offset) * layout.gain;
    }
    sink(row);
  }
}

TensorSource converted(const std::string& saved_name, const SavedTensor& saved, const Architecture& model, Type type) {
  const Name name = name_in_gguf(saved_name, model.family);
  Shape shape = saved.entry.shape;
  const bool is_matrix = shape.size() == 2;
  const bool turns = model.family.turns_neighbours && (name.layer == "attn_q" || name.layer == "attn_k");
  if ((!is_matrix && shape.size() != 1) || element_count(shape) == 0 ||
      (turns &&
       (!is_matrix || model.head_width % 2 != 0 || shape[0] % std::max<std::int64_t>(model.head_width, 1) != 0))) {
    throw InputError(
        fmt::format("the tensor {:?} is {}, which does not fit config.json", saved_name, to_string(shape)));
  }
  const std::string_view last_of_query = model.family.architecture == "gemma3" ? "attn_q_norm" : "attn_q";
  const Layout layout{.is_transposed = model.family.like_gpt2 && is_matrix && !name.block.empty(),
                      .paired_width = turns ? model.head_width : 0,
                      .offset = model.family.like_gemma && name.layer.ends_with("norm") ? 1.0F : 0.0F,
                      .gain = name.layer == last_of_query ? model.query_gain : 1};
  if (layout.is_transposed) std::ranges::reverse(shape);
  if (type == Type::q8_0 && shape.back() % block_length != 0) type = Type::f16;
  if (!is_matrix || name.layer == "position_embd") type = Type::f32;
  return {fmt::format("{}{}{}", name.block, name.layer, name.kind), shape, type,
          [read = saved.read, shape, layout](const RowSink& sink) { copy_rows(read(), shape, layout, sink); }};
}

/// Older files hold masks and frequencies, which follow from the sizes.
bool is_derived(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".inv_freq");
}

}  // namespace

std::vector<TensorSource> converted_tensors(const Architecture& architecture, const SavedTensors& saved, Type type) {
  std::vector<TensorSource> tensors;
  for (const auto& [name, tensor] : saved) {
    if (!is_derived(name)) tensors.push_back(converted(name, tensor, architecture, type));
  }
  for (const auto& [name, values] : architecture.rope_tensors) {
    tensors.push_back({name, {std::ssize(values)}, Type::f32, [values](const RowSink& sink) { sink(values); }});
  }
  const auto tokens = std::ranges::find(tensors, "token_embd.weight", &TensorSource::name);
  if (tokens == tensors.end()) throw InputError("the model has no table of tokens, which GGUF needs");
  std::rotate(tensors.begin(), tokens, tokens + 1);
  return tensors;
}

}  // namespace troupe::detail::gguf
