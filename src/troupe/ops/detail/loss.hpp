#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// logits[rows, width] and i32 targets[rows] give f32 losses[rows] and, if it is needed, the gradient of their sum.
/// That may take the logits' place, so a large vocabulary is read twice and written once.
///
/// A third output, f32 scales[rows], is what each row of that gradient has still to be multiplied by. With it, a back
/// end can write the gradient while it computes the logits, before it knows a row's sum.
struct CrossEntropy final : Op {
  std::int64_t classes;  ///< Columns beyond these are padding, whose gradient is 0.

  explicit CrossEntropy(std::int64_t classes) : classes(classes) {}
  std::string name() const override { return "cross_entropy"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
  int required_outputs(int /*outputs*/) const override { return 1; }
  bool may_overwrite(int input, int output) const override { return input == 0 && output == 1; }
};

/// The op's outputs: two, or three if `scaled`.
std::vector<Tensor> classify(const Tensor& logits, const Tensor& targets, std::int64_t classes, bool scaled = false);

/// sum(cross_entropy(logits, targets)). In a training step, large logits that come straight from `linear` are computed
/// and used a chunk at a time.
Tensor summed_cross_entropy(const Tensor& logits, const Tensor& targets);

}  // namespace troupe::detail
