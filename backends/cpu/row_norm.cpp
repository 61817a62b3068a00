#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/row_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/column_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// The mean of `term(i, count)` over a row. Lanes beyond the row's end do not count.
template <class Term>
HWY_INLINE float row_mean(Index width, const Term& term) {
  Floats sum = 0;
  for (Index i = 0; i < width; i += lanes) sum = sum + select(first(width - i), term(i, width - i), 0);
  return sum_of(sum) / static_cast<float>(width);
}

template <class T>
Kernel forward(const RowNorm& op, const Operands& operands, Context& context) {
  const Index width = operands.inputs[0].shape[1];
  return {[=, &context, rows = operands.inputs[0].shape[0], centred = op.centred,
           eps = op.eps](const Addresses& at) HWY_ATTR {
    context.parallel(rows, 3 * width, [&](Index begin, Index end) HWY_ATTR {
      const auto* const weight = at.input<float>(1);
      const auto* const bias = at.input<float>(2);
      for (Index row = begin; row < end; ++row) {
        const T* const x = at.input<T>(0) + (row * width);
        T* const y = at.output<T>(0) + (row * width);
        const float mean =
            centred ? row_mean(width, [=](Index i, Index count) HWY_ATTR { return load(x + i, count); }) : 0;
        const float variance = row_mean(width, [=](Index i, Index count) HWY_ATTR {
          const Floats deviation = load(x + i, count) - mean;
          return deviation * deviation;
        });
        const float scale = 1 / std::sqrt(variance + eps);
        for (Index i = 0, count = width; count > 0; i += lanes, count -= lanes) {
          store(multiply_add((load(x + i, count) - mean) * scale, load(weight + i, count),
                             bias != nullptr ? load(bias + i, count) : 0),
                y + i, count);
        }
        at.output<float>(1)[2 * row] = mean;
        at.output<float>(1)[(2 * row) + 1] = scale;
      }
    });
  }};
}

template <class T>
Kernel backward(const RowNormGradient& op, const Operands& operands, Context& context) {
  const Index rows = operands.inputs[0].shape[0];
  const Index width = operands.inputs[0].shape[1];
  const ColumnSums<2> sums(1, rows, width);
  const auto run = [=, &context, centred = op.centred](const Addresses& at) HWY_ATTR {
    const T* const dy = at.input<T>(0);
    const auto* const saved = at.input<float>(3);
    const auto normalised = [=, x = at.input<T>(1)](Index row, Index i, Index count) HWY_ATTR {
      return (load(x + (row * width) + i, count) - saved[2 * row]) * saved[(2 * row) + 1];
    };
    // First the parameters, since x's gradient may take the place of y's.
    if (at.outputs.size() > 1) {
      sums.add(context, at.scratch, [=](Index row, Index i, Index count) HWY_ATTR {
        const Floats g = load(dy + (row * width) + i, count);
        return std::array{g * normalised(row, i, count), g};
      });
    }
    for (std::size_t k = 0; k + 1 < at.outputs.size(); ++k) {
      for (Index i = 0; i < width; ++i)
        at.output<float>(k + 1)[i] = static_cast<float>(sums.total(at.scratch, 0, k, i));
    }

    context.parallel(rows, 4 * width, [&](Index begin, Index end) HWY_ATTR {
      const T* const addend = at.input<T>(4);
      T* const dx = at.output<T>(0);
      for (Index row = begin; row < end; ++row) {
        const auto g = [=, weight = at.input<float>(2)](Index i, Index count)
                           HWY_ATTR { return load(dy + (row * width) + i, count) * load(weight + i, count); };
        const float offset = centred ? row_mean(width, g) : 0;
        const float slope =
            row_mean(width, [&](Index i, Index count) HWY_ATTR { return g(i, count) * normalised(row, i, count); });
        for (Index i = 0, count = width; count > 0; i += lanes, count -= lanes) {
          const Floats value =
              (g(i, count) - multiply_add(normalised(row, i, count), slope, offset)) * saved[(2 * row) + 1];
          store(addend != nullptr ? value + load(addend + (row * width) + i, count) : value, dx + (row * width) + i,
                count);
        }
      }
    });
  };
  return {run, sums.scratch_bytes()};
}

}  // namespace

Kernel row_norm(const RowNorm& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(forward);
}

Kernel row_norm_gradient(const RowNormGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(backward);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(row_norm, RowNorm)
TROUPE_DISPATCH(row_norm_gradient, RowNormGradient)
}  // namespace troupe::cpu
#endif
