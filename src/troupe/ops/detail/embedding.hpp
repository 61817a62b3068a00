#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// i32 indices[n] and weight[count, width] give rows[n, width]. Each has either floating-point dtype.
struct Embedding final : Op {
  std::string name() const override { return "embedding"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

/// The rows' gradient, the indices and perhaps an addend give the weight's gradient, in f32.
struct EmbeddingGradient final : Op {
  bool addend = false;

  std::string name() const override { return addend ? "embedding_gradient+add" : "embedding_gradient"; }
  bool may_overwrite(int input, int /*output*/) const override { return input == 2; }
  std::shared_ptr<const Op> with_addend() const override { return adding(*this); }
};

}  // namespace troupe::detail
