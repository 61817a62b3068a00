#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// Marks a tensor whose samples meet their neighbours. An odd micro-batch would part a pair, so a job that has this op
/// takes its micro-batch from the job alone.
struct Paired final : ViewOp {
  std::string name() const override { return "paired"; }
  std::optional<View> view(const View& input, int /*output*/) const override { return input; }
  std::vector<Tensor> gradient(const Backward& backward) const override { return {backward.gradients[0]}; }
};

}  // namespace troupe::detail
