#pragma once

#include "troupe/models/number_embedding.hpp"
#include "troupe/nn/layers.hpp"

namespace troupe::models {

struct MlpOptions {
  std::int64_t inputs = 0;
  std::vector<std::int64_t> hidden;
  std::int64_t outputs = 0;
  double dropout = 0;
  std::vector<std::int64_t> embedded;  ///< As in `data::Signature`: the columns of categories that end the inputs.
  std::int64_t embedding_width = 32;
  std::vector<std::int64_t> numbers;  ///< As in `data::Signature`: the places of the inputs that are numbers.
  std::int64_t bins = 0;              ///< With any, those are embedded too.
  std::int64_t number_width = 8;
  std::int64_t members = 1;  ///< Of an ensemble.
};

/// Flattens each sample, and puts vectors in place of its embedded categories ("embeddings.N") and numbers ("numbers");
/// then Linear, ReLU and dropout for each hidden size ("hidden.N"); then a last Linear ("head").
///
/// The members of an ensemble share all but a factor for each input ("scales") and their rows of the head, as in
/// TabM-mini (Gorishniy et al., 2025).
class Mlp : public nn::Module {
 public:
  explicit Mlp(const MlpOptions& options) : Mlp(Module(), "", options) {}
  Mlp(const Module& parent, const std::string& name, const MlpOptions& options);

  /// Places any bins by these samples, which must be done before training.
  void fit_bins(const data::Dataset& samples) const;

  /// What the head gets: [batch, width], with the members side by side.
  Tensor features(const Tensor& x) const;

  /// [batch, outputs]: the members' mean. An ensemble in training gives [batch, members, outputs], for a loss each.
  Tensor classify(const Tensor& features) const;

  Tensor operator()(const Tensor& x) const { return classify(features(x)); }

 private:
  Tensor embed(const Tensor& inputs) const;

  std::int64_t members_;
  std::vector<nn::Embedding> embeddings_;
  std::optional<NumberEmbedding> numbers_;
  nn::Parameter scales_;
  std::vector<nn::Linear> hidden_;
  nn::Dropout dropout_;
  nn::Linear head_;
};

}  // namespace troupe::models
