#pragma once

#include "troupe/models/encoder.hpp"

namespace troupe::models {

/// A published family of encoders for text, with transformers' names for its sequence classifier. The defaults are
/// BERT's.
struct BertFamily {
  std::string_view name = "bert";
  std::string_view body = "bert";
  std::string_view blocks = "encoder.layer";
  EncoderBlock block;
  std::string_view pooler = "bert.pooler.dense";  ///< The layer between the first token's state and the last layer.
  std::string_view head = "classifier";
  bool pools_with_relu = false;      ///< Else with tanh.
  bool drops_before_pooler = false;  ///< Dropout acts there too, and not only behind it.
  std::int64_t first_position = 0;   ///< The row of the table of positions for a text's first token.

  static BertFamily distilbert();
  static BertFamily roberta();  ///< XLM-RoBERTa is the same with another tokenizer.
};

struct BertOptions {
  BertFamily family;
  EncoderOptions encoder;
  std::int64_t vocabulary = 30522;
  std::int64_t context = 512;
  std::int64_t token_types = 2;  ///< 0 for no table of them.
  std::int64_t outputs = 2;
  double head_dropout = 0;
};

/// Texts as tokens[rows, places]. Without `positions`, a row is one text, which negative tokens pad at its end.
struct Texts {
  Tensor tokens;
  Tensor types;  ///< Which of a pair each token belongs to; zeros unless given.

  /// For texts that share rows: each token's position within its text and that text's length, both [rows, places], and
  /// where each text begins, as [texts] indices into all places.
  Tensor positions, lengths, firsts;
};

/// BERT (Devlin et al., 2019) and its kin, with a head on each text's first token.
class Bert : public nn::Module {
 public:
  explicit Bert(const BertOptions& options);

  /// [texts, outputs]
  Tensor operator()(const Texts& texts) const { return classify(features(texts)); }

  /// Its two halves, between which a text is [width].
  Tensor features(const Texts& texts) const;
  Tensor classify(const Tensor& features) const;

 private:
  Tensor embed(const Texts& texts, const Tensor& positions) const;

  BertOptions options_;
  Module embeddings_;
  nn::Embedding tokens_, positions_;
  std::optional<nn::Embedding> types_;
  nn::LayerNorm norm_;
  Encoder encoder_;
  nn::Linear pooler_, head_;
  nn::Dropout dropout_, head_dropout_;
};

}  // namespace troupe::models
