#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/small_matmul.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/small_matmul.hpp"
#include "backends/cpu/small_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Copies a matrix of any layout into rows of whole vectors, with zeros behind.
void pack_rows(const View& view, float* from, Matrix to) {
  const Index rows = view.shape[0];
  const Index columns = view.shape[1];
  const Index down = view.strides[0];
  const Index across = view.strides[1];
  if (down == 1 && rows % lanes == 0 && columns % lanes == 0) return transpose({from, across}, columns, rows, to);
  for (Index row = 0; row < rows; ++row) {
    store(Floats(0), to[row] + to.stride - lanes);
    for (Index column = 0; column < columns; ++column) to[row][column] = from[(row * down) + (column * across)];
  }
}

}  // namespace

Kernel small_matmul(const Matmul& op, const Operands& operands, Context& /*context*/) {
  const View& b = operands.inputs[1];
  const Index m = operands.inputs[0].shape[0];
  const Index k = b.shape[0];
  const Index n = b.shape[1];
  const Index padded = divide_up(n, lanes) * lanes;
  const MatrixLayout of_a = MatrixLayout::of(operands.inputs[0]).value();
  const Index result_stride = m == 1 ? n : operands.outputs[0].strides[0];
  const bool packs = n != padded || b.strides[1] != 1;
  const auto run = [=, bias = op.bias, addend = op.addend](const Addresses& at) HWY_ATTR {
    auto* const scratch = static_cast<float*>(at.scratch);
    auto* const given = static_cast<float*>(at.inputs[1]);
    const Matrix right = packs ? Matrix{scratch, padded} : Matrix{given, b.strides[0]};
    if (packs) pack_rows(b, given, right);
    const Matrix result{at.output<float>(0), result_stride};
    const Matrix sums = n == padded ? result : Matrix{scratch + (k * padded), padded};
    float* const biases = bias ? scratch + ((k + m) * padded) : nullptr;
    for (Index column = 0; bias && column < n; column += lanes)
      store(load(at.input<float>(2) + column, n - column), biases + column);
    if (addend && at.inputs.back() != sums.first) {
      for (Index row = 0; row < m; ++row) {
        const float* const from = static_cast<const float*>(at.inputs.back()) + (row * n);
        for (Index column = 0; column < n; column += lanes) store(load(from + column, n - column), sums[row] + column);
      }
    }
    SmallProduct{{static_cast<float*>(at.inputs[0]), of_a.leading}, !of_a.row_major, right, sums, 1, addend, biases}(
        m, n, k);
    for (Index column = 0; n != padded && column < n; ++column) {
      for (Index row = 0; row < m; ++row) result[row][column] = sums[row][column];
    }
  };
  return {run, (k + m + 1) * padded * sizeof(float)};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

bool is_small_matmul(const Operands& operands) {
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  if (a.dtype != DType::f32 || a.rank() != 2 || a.size() == 0 || b.size() == 0) return false;
  return b.size() <= 1 << 13 && a.size() * std::max<std::int64_t>(b.shape[1], 8) <= 1 << 19;
}

TROUPE_DISPATCH(small_matmul, Matmul)

}  // namespace troupe::cpu
#endif
