#pragma once

#include <optional>

#include "troupe/ops/detail/pooling.hpp"

namespace troupe::detail {

/// y = relu(normalised x * weight + bias + residual), with statistics over the rows of x[..., channels].
///
/// Inputs: x, f32 weight, f32 bias, and the residual if there is one.
/// Outputs: y; f32 `saved`[2, channels] with the mean and 1 / sqrt(variance + eps); the mean; the unbiased variance;
/// and, with a residual, room for a bit an element, where a back end may note whether y is positive.
///
/// With `pool`, y is max-pooled, and never stored at its full size. The further outputs are then the u8 place of each
/// maximum, which is `no_place` where the ReLU lets no gradient through, and the x that gave it.
struct BatchNorm final : Op {
  static constexpr std::uint8_t no_place = 255;

  float eps;
  bool residual = false;
  bool relu = false;
  std::optional<PoolWindow> pool;  ///< Only with `relu`, and without `residual`.

  explicit BatchNorm(float eps) : eps(eps) {}
  std::string name() const override;
  std::vector<Tensor> gradient(const Backward& backward) const override;
  int required_outputs(int /*outputs*/) const override { return 4; }
};

/// Inputs: y's gradient, x, weight, bias, `saved`; and, if the forward op had a residual, y, its bits, and
/// perhaps a second term of y's gradient; or, if it pooled, its two further outputs.
/// Outputs: the gradients of x, weight and bias; and that of the residual.
struct BatchNormGradient final : Op {
  bool residual = false;  ///< Only with `relu`.
  bool relu = false;
  std::optional<PoolWindow> pool;

  std::string name() const override;
  bool may_overwrite(int input, int output) const override {
    return input == (pool ? 1 : 0) && output == (residual ? 3 : 0);
  }
};

/// The kernels of layer and RMS normalisation hold a row in registers, so they take the widths that models have. Any
/// other is put together from plain ops.
struct RowNormOp : Op {
  bool centred = true;  ///< Layer normalisation, not RMS.

  static constexpr bool takes(std::int64_t width) { return width > 0 && width % 8 == 0 && width <= 8192; }
  bool reads(const View& view) const override { return view.contiguous() && view.offset % 8 == 0; }
  bool writes(const View& view) const override { return reads(view); }
};

/// x[rows, width], f32 weight and perhaps f32 bias give y, and f32 `saved`[rows, 2] with each row's mean (0 unless
/// `centred`) and 1 / sqrt(variance + eps).
struct RowNorm final : RowNormOp {
  float eps = 0;

  std::string name() const override { return centred ? "layer_norm" : "rms_norm"; }
  std::vector<Tensor> gradient(const Backward& backward) const override;
};

/// y's gradient, x, weight, `saved` and perhaps an addend give the gradient of x, and those of weight and bias if they
/// are needed.
struct RowNormGradient final : RowNormOp {
  bool addend = false;

  std::string name() const override {
    return std::string(centred ? "layer" : "rms") + "_norm_gradient" + (addend ? "+add" : "");
  }
  int required_outputs(int /*outputs*/) const override { return 1; }
  bool may_overwrite(int input, int output) const override { return (input == 0 || input == 4) && output == 0; }
  std::shared_ptr<const Op> with_addend() const override { return adding(*this); }
};

}  // namespace troupe::detail
