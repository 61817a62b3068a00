#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

struct PoolWindow {
  int size = 0;
  int stride = 0;
  int padding = 0;
};

/// x[n, h, w, c] gives y and, if it is needed, the u8 place of each maximum in its window, counted row by row.
struct MaxPool final : Op {
  PoolWindow window;

  explicit MaxPool(PoolWindow window) : window(window) {}
  std::string name() const override { return "max_pool2d"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
  int required_outputs(int /*outputs*/) const override { return 1; }
};

/// y's gradient and the places give x's gradient.
struct MaxPoolGradient final : Op {
  PoolWindow window;

  explicit MaxPoolGradient(PoolWindow window) : window(window) {}
  std::string name() const override { return "max_pool2d_gradient"; }
};

}  // namespace troupe::detail
