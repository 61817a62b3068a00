#pragma once

#include "troupe/core/config.hpp"
#include "troupe/data/preparation.hpp"
#include "troupe/metrics/output.hpp"

namespace troupe::detail {

/// What the outputs of a model's last layer stand for, and their loss: a class, several labels, or a number.
class Head {
 public:
  /// Reads the job's section `loss`.
  Head(const Config& config, const data::Splits& data);

  /// How many outputs the last layer needs.
  std::int64_t outputs() const { return std::max<std::int64_t>(classes_, 1); }

  /// For outputs[batch, outputs()] and a batch's targets. An ensemble in training gives [batch, members, outputs()],
  /// and each member then has its own loss. Any f32 shares[batch] multiply the samples' weights.
  Output operator()(const Tensor& outputs, const Tensor& targets, const Tensor& shares = {}) const;

 private:
  Output of_number(const Tensor& outputs, const Tensor& targets, const Tensor& weights) const;

  data::Signature signature_;
  std::int64_t classes_;
  std::vector<float> class_weights_;  ///< Empty for none.
  double label_smoothing_ = 0;
};

}  // namespace troupe::detail
