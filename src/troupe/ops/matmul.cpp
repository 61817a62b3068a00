#include "troupe/ops/matmul.hpp"

#include <algorithm>

#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/custom.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/quantized_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/detail/weight_products.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

Tensor transposed(const Tensor& x) { return transpose(x, -1, -2); }

/// The product of a and b as the gradient of `operand`. If that is itself a transpose, so is this, and the two cancel.
Tensor gradient_for(const Tensor& operand, const Tensor& a, const Tensor& b, Fp8Formats fp8) {
  if (made_by<Permute>(operand) == nullptr || a.dtype() != b.dtype()) return matrix_product(a, b, {}, fp8);
  if (fp8) std::ranges::reverse(*fp8);
  return transposed(matrix_product(transposed(b), transposed(a), {}, fp8));
}

/// x[..., k] times one matrix.
Tensor rows_times(const Tensor& x, const Tensor& matrix, const Tensor& bias = {}) {
  Shape shape = x.shape();
  shape.back() = matrix.size(1);
  if (const Tensor y = product_with_weights(x, matrix, bias); y.defined()) return reshape(y, shape);
  const std::int64_t rows = element_count(std::span(shape).first(shape.size() - 1));
  return reshape(in_integers_if_quantized(matrix_product(reshape(x, {rows, x.size(-1)}), matrix, bias)), shape);
}

}  // namespace

Tensor matrix_product(const Tensor& a, const Tensor& b, const Tensor& bias, Fp8Formats fp8) {
  TensorType type = a.type();
  type.shape.back() = b.size(-1);
  if (a.size(-1) == 0) {
    const Tensor nothing = over_nothing(zeros(type.shape, {a.device(), a.dtype()}), {a, b});
    return bias.defined() ? cast(nothing + bias, a.dtype()) : nothing;
  }
  Matmul op;
  op.bias = bias.defined();
  op.mixed = a.dtype() != b.dtype();
  op.fp8 = fp8;
  return apply(op, op.bias ? std::vector{a, b, bias} : std::vector{a, b}, type);
}

std::optional<MatrixLayout> MatrixLayout::of(const View& view) {
  const int last = view.rank() - 1;
  const std::int64_t rows = view.shape[last - 1];
  const std::int64_t columns = view.shape[last];
  const std::int64_t row_stride = rows == 1 ? columns : view.strides[last - 1];
  const std::int64_t column_stride = columns == 1 ? rows : view.strides[last];
  if (view.rank() == 3 && view.shape[0] > 1 && view.strides[0] < rows * columns) return std::nullopt;
  if ((columns == 1 || column_stride == 1) && row_stride >= columns) return MatrixLayout{true, row_stride};
  if ((rows == 1 || row_stride == 1) && column_stride >= rows) return MatrixLayout{false, column_stride};
  return std::nullopt;
}

std::string Matmul::name() const { return std::string("matmul") + (bias ? "+bias" : "") + (addend ? "+add" : ""); }

bool Matmul::reads(const View& view) const {
  if (view.contiguous()) return true;
  if (mixed && view.dtype == DType::f32) return writes(view);
  return !addend && view.rank() >= 2 && MatrixLayout::of(view).has_value();
}

bool Matmul::writes(const View& view) const {
  const auto layout = MatrixLayout::of(view);
  return view.contiguous() || (!addend && layout && layout->row_major);
}

std::vector<Tensor> Matmul::gradient(const Backward& backward) const {
  const Tensor& a = backward.inputs[0];
  const Tensor& b = backward.inputs[1];
  const Tensor& g = backward.gradients[0];
  // Parameters first: their buckets can leave sooner, and what follows the last product can be fused into it.
  const Tensor for_bias = bias ? sum(g, {0}) : Tensor();
  const auto formats = [&](Fp8 left, Fp8 right) { return fp8 ? Fp8Formats({left, right}) : std::nullopt; };
  const Tensor for_b = gradient_for(b, transposed(a), g, formats(Fp8::e4m3, Fp8::e5m2));
  return {gradient_for(a, g, transposed(b), formats(Fp8::e5m2, Fp8::e4m3)), for_b, for_bias};
}

}  // namespace detail

using detail::expect;

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias) {
  expect(is_floating(a.dtype()) && a.dtype() == b.dtype(), "matmul", "tensors of one floating-point dtype", {a, b});
  expect(a.rank() >= 1 && b.rank() >= 1 && a.size(-1) == b.size(std::max(b.rank() - 2, 0)), "matmul",
         "[..., m, k] and [..., k, n]", {a, b});
  expect(!bias.defined() || (b.rank() == 2 && bias.type() == TensorType{b.dtype(), {b.size(1)}}), "matmul",
         "b[k, n] and a bias[n] of its dtype", {b, bias});
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return detail::rows_times(a, b, bias);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);

  const auto leading = [](const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  const Shape batch = detail::broadcast_shape("matmul", leading(a), leading(b));
  const auto batch_of = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const auto as_batch = [&](const Tensor& x) { return flatten(expand(x, batch_of(x.size(-2), x.size(-1))), 0, -3); };
  return reshape(detail::matrix_product(as_batch(a), as_batch(b)), batch_of(a.size(-2), b.size(-1)));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  expect(is_floating(x.dtype()) && x.rank() >= 1 && weight.rank() == 2 && x.size(-1) == weight.size(1), "linear",
         "floating-point x[..., in] and weight[out, in]", {x, weight});
  expect(!bias.defined() || bias.shape() == Shape{weight.size(0)}, "linear", "weight[out, in] and bias[out]",
         {weight, bias});
  return detail::rows_times(x, detail::transposed(cast(weight, x.dtype())),
                            bias.defined() ? cast(bias, x.dtype()) : bias);
}

}  // namespace troupe
