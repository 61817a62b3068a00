#include "troupe/models/bert.hpp"

#include <fmt/format.h>

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe::models {
namespace {

const nn::Init bert_init = nn::Init::normal(0.02);

}  // namespace

BertFamily BertFamily::distilbert() {
  return {.name = "distilbert",
          .body = "distilbert",
          .blocks = "transformer.layer",
          .block = {.query_key_value = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
                    .attention_out = "attention.out_lin",
                    .attention_norm = "sa_layer_norm",
                    .mlp_in = "ffn.lin1",
                    .mlp_out = "ffn.lin2",
                    .mlp_norm = "output_layer_norm"},
          .pooler = "pre_classifier",
          .pools_with_relu = true};
}

BertFamily BertFamily::roberta() {
  return {.name = "roberta",
          .body = "roberta",
          .pooler = "classifier.dense",
          .head = "classifier.out_proj",
          .drops_before_pooler = true,
          .first_position = 2};
}

Bert::Bert(const BertOptions& options)
    : options_(options),
      embeddings_(*this, fmt::format("{}.embeddings", options.family.body)),
      tokens_(embeddings_, "word_embeddings", options.vocabulary, options.encoder.width, bert_init),
      positions_(embeddings_, "position_embeddings", options.family.first_position + options.context,
                 options.encoder.width, bert_init),
      norm_(embeddings_, "LayerNorm", options.encoder.width, options.encoder.eps),
      encoder_(*this, fmt::format("{}.{}", options.family.body, options.family.blocks), options.family.block,
               options.encoder),
      pooler_(*this, std::string(options.family.pooler), options.encoder.width, options.encoder.width,
              {.init = bert_init}),
      head_(*this, std::string(options.family.head), options.encoder.width, options.outputs, {.init = bert_init}),
      dropout_(*this, options.encoder.dropout),
      head_dropout_(*this, options.head_dropout) {
  if (options.token_types > 0)
    types_.emplace(embeddings_, "token_type_embeddings", options.token_types, options.encoder.width, bert_init);
}

Tensor Bert::features(const Texts& texts) const {
  const Tensor& tokens = texts.tokens;
  const bool is_packed = texts.positions.defined();
  detail::expect(tokens.rank() == 2 && (is_packed || tokens.size(1) <= options_.context), options_.family.name,
                 fmt::format("tokens[rows, places], of which a text has at most {}", options_.context), {tokens});
  const Tensor places = expand(arange(tokens.size(1), {tokens.device(), DType::i32}), tokens.shape());
  EncoderPass pass;
  if (is_packed) {
    const Tensor begins = places - texts.positions;
    pass.spans = stack({begins, begins + texts.lengths}, -1);
    pass.wanted = [&](const Tensor& states) { return index_select(flatten(states, 0, 1), 0, texts.firsts); };
  } else {
    pass.lengths = sum(tokens >= 0, {1});
    pass.wanted = [](const Tensor& states) { return squeeze(slice(states, 1, 0, 1), 1); };
  }
  return encoder_(embed(texts, is_packed ? texts.positions : places), pass);
}

Tensor Bert::embed(const Texts& texts, const Tensor& positions) const {
  Tensor x = tokens_(clamp_min(texts.tokens, 0)) + positions_(positions + options_.family.first_position);
  if (types_) {
    const bool tells_types = texts.types.defined() && options_.token_types > 1;
    x = x + (tells_types ? (*types_)(texts.types) : cast(slice(types_->weight, 0, 0, 1), x.dtype()));
  }
  return dropout_(norm_(x));
}

Tensor Bert::classify(const Tensor& features) const {
  const BertFamily& family = options_.family;
  const Tensor pooled = pooler_(family.drops_before_pooler ? head_dropout_(features) : features);
  return head_(head_dropout_(family.pools_with_relu ? relu(pooled) : tanh(pooled)));
}

}  // namespace troupe::models
