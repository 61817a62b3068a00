#include "troupe/graph/detail/node.hpp"
#include "troupe/ops/detail/bodies/digits.hpp"
#include "troupe/ops/detail/elementwise.hpp"
#include "troupe/ops/detail/matmul.hpp"
#include "troupe/ops/detail/quantized_weight.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/reduction.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

/// The i32 products of the rows of a with those of b, both of which are int8 codes.
Tensor code_products(const Tensor& a, const Tensor& b, bool non_negative) {
  Int8Matmul op;
  op.tiled = a.device().kind == Device::Kind::cuda;
  op.non_negative = non_negative;
  const auto padded = [&](const Tensor& x) {
    constexpr std::int64_t last = Int8Matmul::tile - 1;
    return op.tiled ? pad(x, {0, -x.size(1) & last, 0, -x.size(0) & last}) : x;
  };
  const Tensor left = padded(a);
  const Tensor right = padded(b);
  const Tensor sums = apply(op, {left, right}, {DType::i32, {left.size(0), right.size(0)}});
  return slice(slice(sums, 0, 0, a.size(0)), 1, 0, b.size(0));
}

/// Whether rows[..., k] are int8 that an integer product can take.
bool has_int8_rows(const QuantizedTensor& rows) {
  return rows.type() == CodeType::int8 && rows.codes().size() > 0 && rows.shape().back() <= Int8Matmul::longest;
}

/// Whether the scales of a matrix are one for the whole, one for each row or one for each column.
bool takes_int8_product(const QuantizedTensor& weight) {
  if (!has_int8_rows(weight)) return false;
  const Shape& counts = weight.scales().shape();
  return counts == Shape{1, 1} || counts == Shape{weight.shape()[0], 1} || counts == Shape{1, weight.shape()[1]};
}

/// A scale for each of so many rows, [rows, 1], from those of equal blocks of them.
Tensor for_each_row(const Tensor& scales, std::int64_t rows) {
  return reshape(expand(reshape(scales, {scales.size(), 1}), {scales.size(), rows / scales.size()}), {rows, 1});
}

/// f32 x[m, k] times the transposed weight[n, k]. It takes few ops, since generating plans them anew for each token.
Tensor in_two_digits(Tensor x, const QuantizedTensor& weight) {
  const Index m = x.size(0);
  const Index k = x.size(1);
  const Index n = weight.shape()[0];
  const bool by_column = weight.scales().size(1) > 1;
  if (by_column) x = x * weight.scales();
  const Tensor largest = amax(abs(x), {1});
  const Tensor digits = for_each("to_digits", ToDigits{{m, k}}, {.middle = m + 1, .inner = k}, {x, largest},
                                 {DType::u8, {2 * (m + 1), k}});
  const Tensor sums = code_products(digits, weight.codes(), true);
  const Grid grid{.middle = m, .inner = n};
  const TensorType type{DType::f32, {m, n}};
  if (by_column) return for_each("from_digits", FromDigits<false>{{m, n}}, grid, {sums, largest}, type);
  return for_each("from_digits", FromDigits<true>{{m, n}}, grid, {sums, largest, expand(weight.scales(), {n, 1})},
                  type);
}

/// The weights, each [n, k], that a matrix is made of along its dimension `outputs`. None if any part is something
/// else.
std::vector<QuantizedTensor> weights_behind(const Tensor& matrix, int outputs) {
  const std::vector<Tensor>& inputs = node_of(matrix).inputs;
  if (const auto* const op = made_by<QuantizedWeight>(matrix)) {
    const QuantizedTensor weight = transpose(op->weight, 0, outputs);
    if (takes_int8_product(weight)) return {weight};
  }
  if (made_by<Permute>(matrix) != nullptr) return weights_behind(inputs[0], 1 - outputs);
  if (const auto* const op = made_by<Elementwise>(matrix)) {
    if (op->function == Function::cast && is_floating(inputs[0].dtype())) return weights_behind(inputs[0], outputs);
  }
  const auto* const joined = made_by<Concat>(matrix);
  if (joined == nullptr || joined->dim != outputs) return {};
  std::vector<QuantizedTensor> all;
  for (const Tensor& input : inputs) {
    const std::vector<QuantizedTensor> part = weights_behind(input, outputs);
    if (part.empty()) return {};
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace

bool Int8Matmul::reads(const View& view) const { return tiled ? writes(view) : MatrixLayout::of(view).has_value(); }

Tensor as_weight(const QuantizedTensor& weight) {
  return apply(QuantizedWeight(weight), {dequantize(weight)}, {DType::f32, weight.shape()});
}

Tensor in_integers_if_quantized(const Tensor& product) {
  const auto* const op = made_by<Matmul>(product);
  if (op == nullptr || product.size() == 0) return product;
  const std::vector<Tensor>& inputs = node_of(product).inputs;
  std::vector<Tensor> parts;
  for (const QuantizedTensor& weight : weights_behind(inputs[1], 1)) {
    parts.push_back(in_two_digits(cast(inputs[0], DType::f32), weight));
  }
  if (parts.empty()) return product;
  const Tensor y = concat(parts, 1);
  return apply(InIntegers(), {cast(op->bias ? y + inputs[2] : y, product.dtype()), product}, product.type());
}

}  // namespace detail

Tensor matmul(const QuantizedTensor& a, const QuantizedTensor& b) {
  const bool in_integers = a.rank() >= 1 && b.rank() == 2 && a.shape().back() == b.shape()[0] &&
                           detail::has_int8_rows(a) && b.type() == CodeType::int8 && b.codes().size() > 0 &&
                           a.scales().size(-1) == 1 && b.scales().size(0) == 1;
  if (!in_integers) return matmul(dequantize(a), dequantize(b));
  const QuantizedTensor rows = reshape(a, {-1, a.shape().back()});
  const Tensor sums = detail::code_products(rows.codes(), transpose(b.codes(), 0, 1), false);
  Shape shape = a.shape();
  shape.back() = sums.size(1);
  return reshape(cast(sums, DType::f32) * detail::for_each_row(rows.scales(), sums.size(0)) *
                     transpose(detail::for_each_row(b.scales(), sums.size(1)), 0, 1),
                 shape);
}

Tensor linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias) {
  return linear(x, detail::as_weight(weight), bias);
}

}  // namespace troupe
