#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/loss.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// One row's loss. It writes the gradient too unless that is null, perhaps over the logits.
template <class T>
float classify(const T* logits, Index classes, Index width, std::int32_t target, T* gradient) {
  if (target < 0) {
    if (gradient != nullptr) std::fill_n(gradient, width, convert<T>(0.F));
    return 0;
  }
  const auto read = [&](Index i)
                        HWY_ATTR { return select(first(classes - i), load(logits + i, width - i), -infinity); };
  Floats largest = -infinity;
  for (Index i = 0; i < classes; i += lanes) largest = larger(largest, read(i));
  const float shift = largest_of(largest);
  Floats sum = 0;
  for (Index i = 0; i < classes; i += lanes) sum = sum + exp(read(i) - shift);
  const float total = sum_of(sum);

  const float chosen =
      target < classes ? convert<float>(logits[target]) - shift : std::numeric_limits<float>::quiet_NaN();
  if (gradient != nullptr) {
    for (Index i = 0; i < width; i += lanes) store(exp(read(i) - shift) * (1 / total), gradient + i, width - i);
    gradient[std::min<Index>(target, classes - 1)] = convert<T>((std::exp(chosen) / total) - 1);
  }
  return std::log(total) - chosen;
}

template <class T>
Kernel make(const CrossEntropy& op, const Operands& operands, Context& context) {
  const Index width = operands.inputs[0].shape[1];
  return {[=, &context, classes = op.classes, rows = operands.inputs[0].shape[0]](const Addresses& at) HWY_ATTR {
    context.parallel(rows, 8 * width, [&](Index begin, Index end) HWY_ATTR {
      T* const gradient = at.output<T>(1);
      for (Index row = begin; row < end; ++row) {
        at.output<float>(0)[row] =
            classify(at.input<T>(0) + (row * width), classes, width, at.input<std::int32_t>(1)[row],
                     gradient != nullptr ? gradient + (row * width) : nullptr);
        if (float* const scales = at.output<float>(2)) scales[row] = 1;
      }
    });
  }};
}

}  // namespace

Kernel cross_entropy(const CrossEntropy& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(make);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(cross_entropy, CrossEntropy)
}  // namespace troupe::cpu
#endif
