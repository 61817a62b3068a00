#pragma once

#include <array>

#include "troupe/graph/detail/op.hpp"

namespace troupe::detail {

/// The flops of a product whose first factor has the summed dimension last.
inline double product_flops(const View& factor, const View& result) {
  return 2 * static_cast<double>(result.size()) * static_cast<double>(factor.shape.back());
}

/// Activations and weights have the finer format, and gradients the wider.
enum class Fp8 : std::uint8_t { e4m3, e5m2 };

/// For a and b, if a product is to take them in FP8.
using Fp8Formats = std::optional<std::array<Fp8, 2>>;

/// a[m, k] times b[k, n], or a batch of those. Then come bias[n], and an addend of the result's type, if there are any.
struct Matmul final : Op {
  static constexpr std::int64_t mixed_multiple = 16;

  bool bias = false;
  bool addend = false;
  Fp8Formats fp8;

  /// Only on a CPU: a is f32 with contiguous rows, and b bf16 with sizes that `mixed_multiple` divides.
  bool mixed = false;

  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override {
    return product_flops(inputs[0], outputs[0]);
  }
  bool reads(const View& view) const override;
  bool writes(const View& view) const override;
  bool may_overwrite(int input, int /*output*/) const override { return addend && input == (bias ? 3 : 2); }
  bool may_widen() const override { return !bias && !addend; }
  std::shared_ptr<const Op> with_addend() const override { return adding(*this); }
};

/// Of two matrices, or two batches of one size, whatever lies behind them.
Tensor matrix_product(const Tensor& a, const Tensor& b, const Tensor& bias = {}, Fp8Formats fp8 = {});

/// The exact i32 products [m, n] of the rows of a[m, k] with those of b[n, k]. Both are u8 that stand for signed bytes.
struct Int8Matmul final : Op {
  static constexpr std::int64_t longest = 1 << 16;  ///< The k up to which no sum overflows, in any library.
  static constexpr std::int64_t tile = 32;

  bool tiled = false;         ///< Each size and offset is a multiple of `tile`, and rows are contiguous: for cuBLASLt.
  bool non_negative = false;  ///< Nothing in a is negative.

  std::string name() const override { return "int8_matmul"; }
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override {
    return product_flops(inputs[0], outputs[0]);
  }
  bool reads(const View& view) const override;
  bool writes(const View& view) const override { return view.contiguous() && (!tiled || view.offset % tile == 0); }
};

/// How BLAS sees a matrix, or a batch of them.
struct MatrixLayout {
  bool row_major = true;
  std::int64_t leading = 0;  ///< From one row to the next, or from one column.

  /// Nothing if neither rows nor columns are contiguous.
  static std::optional<MatrixLayout> of(const View& view);
};

}  // namespace troupe::detail
