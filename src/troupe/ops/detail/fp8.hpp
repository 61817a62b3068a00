#pragma once

// Matrix products in FP8. A matrix is rounded with one scale, which follows from its own largest magnitude, so there is
// no history to keep. To a model and to gradient rules these are plain products: `choose_fp8_products` marks them in a
// trace, and the pass `use_fp8` puts the ops below in their place.

#include <cstring>
#include <utility>

#include "troupe/ops/detail/indexed.hpp"
#include "troupe/ops/detail/matmul.hpp"

namespace troupe::detail {

/// The sizes of a product in FP8 are multiples of this, but for the rows of its result.
constexpr std::int64_t fp8_multiple = 16;

/// Below this width, rounding the factors takes longer than the product saves.
constexpr std::int64_t fp8_least_width = 128;

/// Marks the products in bf16 behind a loss that are wide enough, except the last on each path: the output head.
/// Returns the second factor of each, which is its weight.
std::vector<Tensor> choose_fp8_products(const Tensor& loss);

/// A matrix as it is kept for products in FP8: its u8 codes in e4m3, and an f32 scale.
struct Fp8Matrix {
  Tensor codes;
  Tensor scale;

  /// Of a matrix in bf16.
  static Fp8Matrix of(const Tensor& values);

  /// What a tensor is the `values` of, if anything.
  static std::optional<Fp8Matrix> behind(const Tensor& values);

  /// In bf16. A product in FP8 takes the codes instead.
  Tensor values() const;
};

/// Whether this is the op of `Fp8Matrix::values`.
bool dequantizes(const std::shared_ptr<const Op>& op);

/// The least power of two that brings a magnitude within the format's range; NaN if it is not finite.
TROUPE_PORTABLE inline float fp8_scale(float largest, Fp8 format) {
  std::uint32_t bits = 0;
  memcpy(&bits, &largest, sizeof bits);
  // Both formats end at 1.75 times a power of two.
  const int exponent = static_cast<int>((bits + 0x1fffff) >> 23) - (format == Fp8::e4m3 ? 8 : 15);
  bits = bits >= 0x7f800000 ? 0x7fc00000 : static_cast<std::uint32_t>(exponent > 1 ? exponent : 1) << 23;
  memcpy(&largest, &bits, sizeof bits);
  return largest;
}

/// Ops whose kernels move whole packs of a contiguous matrix.
struct Fp8Op : Op {
  bool reads(const View& view) const override {
    return view.contiguous() && (view.rank() < 2 || view.offset % fp8_multiple == 0);
  }
  bool writes(const View& view) const override { return reads(view); }
};

/// A matrix in bf16 gives its largest absolute value (amax) in f32, which is NaN if any is.
struct LargestMagnitude final : Fp8Op {
  std::string name() const override { return "largest_magnitude"; }
};

/// x[rows, columns] in bf16 and its largest magnitude give the f32 scale, and then the u8 codes of x / scale: as
/// [rows, columns] if `plain`, and as [columns, rows] if `transposed`.
struct Quantize final : Fp8Op {
  Fp8 format = Fp8::e4m3;
  bool plain = false;
  bool transposed = false;

  std::string name() const override;
};

/// As `Matmul`, of the codes of a[m, k] and b[k, n], both with k contiguous. Their two scales come before any addend.
struct ScaledMatmul final : Fp8Op {
  Matmul product;

  explicit ScaledMatmul(Matmul product) : product(std::move(product)) {}
  std::size_t first_scale() const { return product.bias ? 3 : 2; }

  std::string name() const override { return "scaled_" + product.name(); }
  double flops(std::span<const View> inputs, std::span<const View> outputs) const override {
    return product.flops(inputs, outputs);
  }
  bool may_overwrite(int input, int /*output*/) const override {
    return product.addend && std::cmp_equal(input, first_scale() + 2);
  }
};

}  // namespace troupe::detail
