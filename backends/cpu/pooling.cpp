#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// The part of each window that lies inside the image.
struct Windows {
  PoolWindow window;
  Index images, height, width, channels, pooled_height, pooled_width;

  Windows(PoolWindow window, const Shape& image, const Shape& pooled)
      : window(window),
        images(image[0]),
        height(image[1]),
        width(image[2]),
        channels(image[3]),
        pooled_height(pooled[1]),
        pooled_width(pooled[2]) {}

  Index image_size() const { return height * width * channels; }

  /// For each vector of one pooled image, calls `body(offset, count, for_each_place)`. The last calls its argument with
  /// the offset in x, and the number in the window, of each place.
  template <class Body>
  HWY_INLINE void for_each(Index image, const Body& body) const {
    const Windows w = *this;  // Stores cannot alias a copy.
    Index pooled = image * w.pooled_height * w.pooled_width * w.channels;
    for (Index top = -w.window.padding, i = 0; i < w.pooled_height; ++i, top += w.window.stride) {
      for (Index left = -w.window.padding, j = 0; j < w.pooled_width;
           ++j, left += w.window.stride, pooled += w.channels) {
        for (Index c = 0; c < w.channels; c += lanes) {
          body(pooled + c, w.channels - c, [&](const auto& visit) HWY_ATTR {
            for (Index row = std::max<Index>(top, 0); row < std::min(top + w.window.size, w.height); ++row) {
              for (Index column = std::max<Index>(left, 0); column < std::min(left + w.window.size, w.width);
                   ++column) {
                visit((((image * w.height) + row) * w.width + column) * w.channels + c,
                      static_cast<float>(((row - top) * w.window.size) + column - left));
              }
            }
          });
        }
      }
    }
  }
};

template <class T>
Kernel forward(const MaxPool& op, const Operands& operands, Context& context) {
  return {[&context, windows = Windows(op.window, operands.inputs[0].shape, operands.outputs[0].shape)](
              const Addresses& at) HWY_ATTR {
    context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
      const auto pool = [x = at.input<T>(0), y = at.output<T>(0), places = at.output<std::uint8_t>(1)](
                            Index offset, Index count, const auto& for_each_place) HWY_ATTR {
        Floats best = -infinity;
        Floats best_place = -1;
        for_each_place([&](Index from, float place) HWY_ATTR {
          const Floats value = load(x + from, count);
          const auto wins = (value > best) | (value != value) | (best_place < 0);
          best = select(wins, value, best);
          best_place = select(wins, place, best_place);
        });
        store(best, y + offset, count);
        if (places != nullptr) store(to_ints(best_place), places + offset, count);
      };
      for (Index image = begin; image < end; ++image) windows.for_each(image, pool);
    });
  }};
}

template <class T>
Kernel backward(const MaxPoolGradient& op, const Operands& operands, Context& context) {
  const Windows windows(op.window, operands.outputs[0].shape, operands.inputs[0].shape);
  const auto [size, stride, padding] = op.window;
  const bool tiled = size == stride && padding == 0 && windows.height % size == 0 && windows.width % size == 0;
  return {[=, &context](const Addresses& at) HWY_ATTR {
    context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
      T* const dx = at.output<T>(0);
      const auto spread = [=, dy = at.input<T>(0), places = at.input<std::uint8_t>(1)](
                              Index offset, Index count, const auto& for_each_place) HWY_ATTR {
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
