#pragma once

#include <array>

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// logits[rows, width] and i32 targets[rows] give f32 losses[rows] and, if it is needed, the gradient of their sum.
/// That may take the logits' place, so a large vocabulary is read twice and written once.
struct CrossEntropy final : Op {
  std::int64_t classes;  ///< Columns beyond these are padding, whose gradient is 0.

  explicit CrossEntropy(std::int64_t classes) : classes(classes) {}
  std::string name() const override { return "cross_entropy"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
  int required_outputs(int /*outputs*/) const override { return 1; }
  bool may_overwrite(int input, int output) const override { return input == 0 && output == 1; }
};

/// The op's two outputs.
std::array<Tensor, 2> classify(const Tensor& logits, const Tensor& targets, std::int64_t classes);

/// sum(cross_entropy(logits, targets)). In a training step, large logits that come straight from `linear` are computed
/// and used a chunk at a time.
Tensor summed_cross_entropy(const Tensor& logits, const Tensor& targets);

}  // namespace troupe::detail
