#pragma once

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// a[m, k] times b[k, n], or a batch of those. Then come bias[n], and an addend of the result's type, if there are any.
struct Matmul final : Op {
  bool bias = false;
  bool addend = false;

  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  bool reads(const View& view) const override;
  bool writes(const View& view) const override;
  bool may_overwrite(int input, int /*output*/) const override { return addend && input == (bias ? 3 : 2); }
  bool may_widen() const override { return !bias && !addend; }
  std::shared_ptr<const Op> with_addend() const override { return adding(*this); }
};

/// How BLAS sees a matrix, or a batch of them.
struct MatrixLayout {
  bool row_major = true;
  std::int64_t leading = 0;  ///< From one row to the next, or from one column.

  /// Nothing if neither rows nor columns are contiguous.
  static std::optional<MatrixLayout> of(const View& view);
};

}  // namespace troupe::detail
