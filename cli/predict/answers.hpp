#pragma once

#include "cli/using.hpp"
#include "troupe/data/preparation.hpp"

namespace troupe::cli {

/// Spells what a model says of each sample, as a line of CSV or of JSON.
class AnswerWriter {
 public:
  /// `heading` is that of the samples' names. Without `classes` the answers are numbers.
  AnswerWriter(const PredictOptions& options, const data::Signature& signature, const std::string& heading,
               bool has_classes);

  /// Empty for JSON Lines.
  std::string header() const;

  /// Appends the line of a sample for which the model has given these logits, or this number.
  void write(const data::Questions& questions, std::int64_t index, std::span<const float> outputs, std::string& text);

 private:
  std::vector<std::string> answer_columns() const;
  void rank(std::span<const float> logits);
  void write_csv(std::span<const float> outputs, std::string& text) const;
  void write_json(std::span<const float> outputs, std::string& text) const;
  std::string spelt(std::string_view cell) const;

  bool is_csv_;
  bool with_probabilities_;
  bool is_multi_label_;
  std::string separator_;
  std::vector<std::string> classes_;
  std::size_t top_;
  std::vector<std::string> spelt_classes_;
  std::vector<std::string> leading_;  ///< The spelt names of the columns before the answer.

  // Of the sample at hand.
  std::vector<float> probabilities_;
  std::vector<std::size_t> ranked_;  ///< Its likeliest classes come first.
};

}  // namespace troupe::cli
