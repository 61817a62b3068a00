#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/embedding.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

template <class Weight, class T>
Kernel forward(const Operands& operands, Context& context) {
  const Index count = operands.inputs[1].shape[0];
  const Index width = operands.inputs[1].shape[1];
  return {[=, &context, rows = operands.inputs[0].size()](const Addresses& at) HWY_ATTR {
    context.parallel(rows, width, [&](Index begin, Index end) HWY_ATTR {
      for (Index row = begin; row < end; ++row) {
        const Index index = at.input<std::int32_t>(0)[row];
        for (Index i = 0; i < width; i += lanes) {
          const Floats values = index >= 0 && index < count ? load(at.input<Weight>(1) + (index * width) + i, width - i)
                                                            : std::numeric_limits<float>::quiet_NaN();
          store(values, at.output<T>(0) + (row * width) + i, width - i);
        }
      }
    });
  }};
}

template <class Weight>
Kernel forward_from(const Operands& operands, Context& context) {
  return operands.outputs[0].dtype == DType::f32 ? forward<Weight, float>(operands, context)
                                                 : forward<Weight, BFloat16>(operands, context);
}

/// Each thread owns a range of the weight's rows, and looks through all indices for those.
template <class T>
Kernel backward(const EmbeddingGradient& /*op*/, const Operands& operands, Context& context) {
  const Index count = operands.outputs[0].shape[0];
  const Index width = operands.outputs[0].shape[1];
  return {[=, &context, rows = operands.inputs[1].size()](const Addresses& at) HWY_ATTR {
    context.parallel(count, width, [&](Index begin, Index end) HWY_ATTR {
      auto* const sums = at.output<float>(0);
      const auto* const addend = at.input<float>(2);
      if (addend == nullptr) std::fill(sums + (begin * width), sums + (end * width), 0.F);
      if (addend != nullptr && addend != sums)
        std::copy(addend + (begin * width), addend + (end * width), sums + (begin * width));
      for (Index row = 0; row < rows; ++row) {
        const Index index = at.input<std::int32_t>(1)[row];
        for (Index i = 0; index >= begin && index < end && i < width; i += lanes) {
          float* const sum = sums + (index * width) + i;
          store(load(sum, width - i) + load(at.input<T>(0) + (row * width) + i, width - i), sum, width - i);
        }
      }
    });
  }};
}

}  // namespace

Kernel embedding(const Embedding& /*op*/, const Operands& operands, Context& context) {
  return operands.inputs[1].dtype == DType::f32 ? forward_from<float>(operands, context)
                                                : forward_from<BFloat16>(operands, context);
}

Kernel embedding_gradient(const EmbeddingGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(backward);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(embedding, Embedding)
TROUPE_DISPATCH(embedding_gradient, EmbeddingGradient)
}  // namespace troupe::cpu
#endif
