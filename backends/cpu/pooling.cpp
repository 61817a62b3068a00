#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/windows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

template <class T>
Kernel forward(const MaxPool& op, const Operands& operands, Context& context) {
  return {[&context, windows = Windows(op.window, operands.inputs[0].shape, operands.outputs[0].shape)](
              const Addresses& at) HWY_ATTR {
    context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
      const auto pool = [x = at.input<T>(0), y = at.output<T>(0), places = at.output<std::uint8_t>(1)](
                            Index offset, Index /*channel*/, Index count, const auto& for_each_place) HWY_ATTR {
        Maximum best;
        for_each_place([&](Index from, float place) HWY_ATTR { best.offer(load(x + from, count), place); });
        store(best.value, y + offset, count);
        if (places != nullptr) store(to_ints(best.place), places + offset, count);
      };
      for (Index image = begin; image < end; ++image) windows.for_each(image, pool);
    });
  }};
}

template <class T>
Kernel backward(const MaxPoolGradient& op, const Operands& operands, Context& context) {
  const Windows windows(op.window, operands.outputs[0].shape, operands.inputs[0].shape);
  return {[=, &context, tiled = windows.tile()](const Addresses& at) HWY_ATTR {
    context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
      T* const dx = at.output<T>(0);
      const auto spread = [=, dy = at.input<T>(0), places = at.input<std::uint8_t>(1)](
                              Index offset, Index /*channel*/, Index count, const auto& for_each_place) HWY_ATTR {
        const Floats g = load(dy + offset, count);
        const Floats winner = to_floats(load(places + offset, count));
        for_each_place([&](Index to, float place) HWY_ATTR {
          const Floats share = select(winner == place, g, 0);
          store(tiled ? share : load(dx + to, count) + share, dx + to, count);
        });
      };
      for (Index image = begin; image < end; ++image) {
        if (!tiled) std::fill_n(dx + (image * windows.image_size()), windows.image_size(), convert<T>(0.F));
        windows.for_each(image, spread);
      }
    });
  }};
}

}  // namespace

Kernel max_pool(const MaxPool& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(forward);
}

Kernel max_pool_gradient(const MaxPoolGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(backward);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(max_pool, MaxPool)
TROUPE_DISPATCH(max_pool_gradient, MaxPoolGradient)
}  // namespace troupe::cpu
#endif
