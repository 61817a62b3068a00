#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduction.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/column_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Result>
Kernel sum_rows(bool squares, Index rows, Index width, Context& context) {
  return {[=, &context](const Addresses& at) HWY_ATTR {
    context.parallel(rows, width, [&](Index begin, Index end) HWY_ATTR {
      constexpr Index block = 1024;  // Blocks are added in double, so the error does not grow with the width.
      for (Index row = begin; row < end; ++row) {
        const T* const x = at.input<T>(0) + (row * width);
        double total = 0;
        for (Index start = 0; start < width; start += block) {
          Floats sum = 0;
          for (Index i = start; i < std::min(start + block, width); i += lanes) {
            const Floats value = load(x + i, width - i);
            sum = sum + (squares ? value * value : value);
          }
          total += sum_of(sum);
        }
        at.output<Result>(0)[row] = convert<Result>(static_cast<float>(total));
      }
    });
  }};
}

template <class T, class Result>
Kernel sum_floats(bool squares, const Shape& shape, Context& context) {
  const Index columns = shape[2];
  if (columns == 1) return sum_rows<T, Result>(squares, shape[0], shape[1], context);
  const ColumnSums<1> sums(shape[0], shape[1], columns);
  return {[=, &context, results = shape[0] * columns](const Addresses& at) HWY_ATTR {
            sums.add(context, at.scratch, [=, x = at.input<T>(0)](Index row, Index column, Index count) HWY_ATTR {
              const Floats value = load(x + (row * columns) + column, count);
              return std::array{squares ? value * value : value};
            });
            context.parallel(results, 16, [&](Index begin, Index end) HWY_ATTR {
              for (Index i = begin; i < end; ++i) {
                at.output<Result>(0)[i] =
                    convert<Result>(static_cast<float>(sums.total(at.scratch, i / columns, 0, i % columns)));
              }
            });
          },
          sums.scratch_bytes()};
}

/// The reductions with an i32 result, an element at a time.
template <class T>
Kernel reduce_to_int(Reduce::Kind kind, const Shape& shape, Context& context) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, float>;
  return {[=, &context, length = shape[1], inner = shape[2], results = shape[0] * shape[2]](const Addresses& at)
              HWY_ATTR {
                context.parallel(results, length, [&](Index begin, Index end) HWY_ATTR {
                  for (Index i = begin; i < end; ++i) {
                    const T* const x = at.input<T>(0) + (i / inner * length * inner) + (i % inner);
                    Index result = 0;
                    auto best = convert<Wide>(x[0]);
                    for (Index k = 0; k < length && !std::isnan(best); ++k) {
                      const auto value = convert<Wide>(x[k * inner]);
                      if (kind == Reduce::Kind::sum) result += static_cast<Index>(value);
                      if (kind == Reduce::Kind::argmax && !(value <= best)) best = value, result = k;
                    }
                    at.output<std::int32_t>(0)[i] = static_cast<std::int32_t>(result);
                  }
                });
              }};
}

/// The place of a row's first NaN, or else of its first largest element.
template <class T>
Index first_largest(const T* x, Index length) {
  Floats top = -infinity;
  for (Index i = 0; i < length; i += lanes) {
    const Floats values = select(first(length - i), load(x + i, length - i), -infinity);
    if (const Index nan = hn::FindFirstTrue(float_tag, hn::IsNaN(values.raw)); nan >= 0) return i + nan;
    top = larger(top, values);
  }
  top = largest_of(top);
  for (Index i = 0; i < length; i += lanes) {
    if (const Index lane = hn::FindFirstTrue(float_tag, (load(x + i, length - i) == top).raw); lane >= 0)
      return i + lane;
  }
  return 0;
}

template <class T>
Kernel argmax_of_rows(Index rows, Index length, Context& context) {
  return {[=, &context](const Addresses& at) HWY_ATTR {
    context.parallel(rows, length, [&](Index begin, Index end) HWY_ATTR {
      for (Index row = begin; row < end; ++row) {
        at.output<std::int32_t>(0)[row] =
            static_cast<std::int32_t>(first_largest(at.input<T>(0) + (row * length), length));
      }
    });
  }};
}

template <class T>
Kernel reduce_floats(const Reduce& op, const Operands& operands, Context& context) {
  const Shape& shape = operands.inputs[0].shape;
  if (op.kind == Reduce::Kind::argmax) {
    return shape[2] == 1 ? argmax_of_rows<T>(shape[0], shape[1], context) : reduce_to_int<T>(op.kind, shape, context);
  }
  const bool squares = op.kind == Reduce::Kind::sum_of_squares;
  return operands.outputs[0].dtype == DType::f32 ? sum_floats<T, float>(squares, shape, context)
                                                 : sum_floats<T, T>(squares, shape, context);
}

}  // namespace

Kernel reduce(const Reduce& op, const Operands& operands, Context& context) {
  if (operands.inputs[0].dtype == DType::i32)
    return reduce_to_int<std::int32_t>(op.kind, operands.inputs[0].shape, context);
  return TROUPE_FOR_FLOAT_TYPE(reduce_floats);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(reduce, Reduce)
}  // namespace troupe::cpu
#endif
