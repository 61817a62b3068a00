// A few rows of f32 times a matrix in bf16, as when a model generates. That takes as long as reading the matrix, so it
// is widened in registers.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/mixed_product.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.hpp"
#include "backends/cpu/mixed_product.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Both have contiguous lines: the rows of a, and the columns of b.
struct Factors {
  const float* a;
  Index a_stride;
  const BFloat16* b;
  Index b_stride;
  Index length;
};

constexpr int columns_at_once = 4;

/// The sums of `Rows` rows with `Columns` columns. Each is added in one order, whatever the sizes of the tile.
template <int Rows, int Columns, class Finish>
HWY_INLINE void mixed_tile(const Factors& factors, Index row, Index column, const Finish& finish) {
  const float* const a = factors.a + (row * factors.a_stride);
  const BFloat16* const b = factors.b + (column * factors.b_stride);
  Floats sums[Rows][Columns];
  for (auto& line : sums) {
    for (Floats& sum : line) sum = 0;
  }
  const auto add = [&](Index i, Index count) HWY_ATTR {
    HWY_UNROLL(4)
    for (int c = 0; c < Columns; ++c) {
      hwy::Prefetch(b + ((c + (2 * Columns)) * factors.b_stride) + i);
      const Floats weights = load(b + (c * factors.b_stride) + i, count);
      HWY_UNROLL(4)
      for (int r = 0; r < Rows; ++r)
        sums[r][c] = multiply_add(load(a + (r * factors.a_stride) + i, count), weights, sums[r][c]);
    }
  };
  Index i = 0;
  for (; i + lanes <= factors.length; i += lanes) add(i, lanes);
  if (i < factors.length) add(i, factors.length - i);
  for (int r = 0; r < Rows; ++r) {
    for (int c = 0; c < Columns; ++c) finish(row + r, column + c, sum_of(sums[r][c]));
  }
}

template <int Columns, class Finish>
HWY_INLINE void mixed_columns(const Factors& factors, Index rows, Index column, const Finish& finish) {
  Index row = 0;
  for (; row + 2 <= rows; row += 2) mixed_tile<2, Columns>(factors, row, column, finish);
  if (row < rows) mixed_tile<1, Columns>(factors, row, column, finish);
}

}  // namespace

Kernel mixed_product(const Matmul& op, const Operands& operands, Context& context) {
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  const Index rows = a.shape[0];
  const Index length = a.shape[1];
  const Index columns = b.shape[1];
  ensure(length == 1 || b.strides[0] == 1, "a mixed product has contiguous columns");
  const auto run = [=, &context, stride = operands.outputs[0].strides[0]](const Addresses& at) HWY_ATTR {
    auto* const copy = static_cast<float*>(at.scratch);  // Of a, which may be laid out by columns.
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < length; ++i)
        copy[(row * length) + i] = at.input<float>(0)[(row * a.strides[0]) + (i * a.strides[1])];
    }
    const Factors factors{copy, length, at.input<BFloat16>(1), b.strides[1], length};
    const float* const bias = op.bias ? at.input<float>(2) : nullptr;
    const float* const addend = op.addend ? at.input<float>(at.inputs.size() - 1) : nullptr;
    const auto finish = [&](Index row, Index column, float sum) {
      if (bias != nullptr) sum += bias[column];
      at.output<float>(0)[(row * stride) + column] = addend != nullptr ? sum + addend[(row * columns) + column] : sum;
    };
    context.parallel(divide_up(columns, columns_at_once), columns_at_once * length,
                     [&](Index begin, Index end) HWY_ATTR {
                       const Index last = std::min(end * columns_at_once, columns);
                       Index column = begin * columns_at_once;
                       for (; column + columns_at_once <= last; column += columns_at_once)
                         mixed_columns<columns_at_once>(factors, rows, column, finish);
                       for (; column < last; ++column) mixed_columns<1>(factors, rows, column, finish);
                     });
  };
  return {run, a.type().bytes()};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(mixed_product, Matmul)
}  // namespace troupe::cpu
#endif
