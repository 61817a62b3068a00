#pragma once

#include "troupe/data/dataset.hpp"
#include "troupe/nn/module.hpp"

namespace troupe::models {

/// Gives each number a vector that is piecewise linear in it, with bends at its column's quantiles (Gorishniy et al.,
/// 2022). So a model can learn steps in a column, as a tree does, and no outlier sways it.
class NumberEmbedding : public nn::Module {
 public:
  /// For the standardised inputs at these places of a sample.
  NumberEmbedding(const Module& parent, const std::string& name, std::vector<std::int64_t> places, std::int64_t bins,
                  std::int64_t width);

  /// Gives each bin an equal share of these samples, or of some thousands of them. Their inputs are f32.
  void fit(const data::Dataset& samples) const;

  /// For x[batch, inputs]: the numbers' vectors, and then the other inputs.
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor encoded(const Tensor& numbers) const;

  std::vector<std::int64_t> places_;
  std::int64_t bins_;
  nn::RunningStatistic edges_;  ///< [places, bins + 1]. Only `fit` moves them.
  nn::Parameter weight_;        ///< [places, 1 + bins, width]
};

}  // namespace troupe::models
