// Batch normalisation with its ReLU, and its residual or pooling, in two passes over memory each way: one for the sums,
// one to apply them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/column_sums-inl.hpp"
#include "backends/cpu/windows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Calls `body(offset, channel, count)` for each vector of a [rows, channels] matrix.
template <class Body>
void for_each_vector(const Context& context, Index rows, Index channels, const Body& body) {
  context.parallel(rows, channels, [&](Index begin, Index end) HWY_ATTR {
    const Body local = body;  // Stores cannot alias a copy, so what it holds stays in registers.
    for (Index row = begin, width = channels; row < end; ++row) {
      for (Index c = 0; c < width; c += lanes) local((row * width) + c, c, width - c);
    }
  });
}

/// One channel's path from x to y. Both directions compute it alike, so they agree on where y is positive.
struct Normalizer {
  const float* mean;
  const float* inverse_deviation;
  const float* weight;
  const float* bias;

  HWY_INLINE Floats normalised(Floats x, Index c, Index count) const {
    return (x - load(mean + c, count)) * load(inverse_deviation + c, count);
  }
  HWY_INLINE Floats scaled(Floats normalised, Index c, Index count) const {
    return multiply_add(normalised, load(weight + c, count), load(bias + c, count));
  }
};

/// The second forward pass, if y is pooled.
template <class T>
void pool(const Context& context, const Windows& windows, const Normalizer& norm, const Addresses& at) {
  context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
    const auto body = [norm, x = at.input<T>(0), y = at.output<T>(0), places = at.output<std::uint8_t>(4),
                       sources = at.output<T>(5)](Index offset, Index c, Index count,
                                                  const auto& for_each_place) HWY_ATTR {
      Maximum best;
      Floats source = 0;
      for_each_place([&](Index from, float place) HWY_ATTR {
        const Floats value = load(x + from, count);
        source = select(best.offer(norm.scaled(norm.normalised(value, c, count), c, count), place), value, source);
      });
      store(select(best.value < 0, 0, best.value), y + offset, count);
      if (places == nullptr) return;
      store(to_ints(select(best.value <= 0, BatchNorm::no_place, best.place)), places + offset, count);
      store(source, sources + offset, count);
    };
    for (Index image = begin; image < end; ++image) windows.for_each(image, body);
  });
}

/// The second backward pass, if y was pooled. Every x gets its share of the sums, and a maximum also its own gradient.
template <class T>
void unpool(const Context& context, const Windows& windows, const Normalizer& norm, const Addresses& at) {
  const float share = -1.F / static_cast<float>(windows.images * windows.height * windows.width);
  context.parallel(windows.images, windows.image_size(), [&](Index begin, Index end) HWY_ATTR {
    T* const dx = at.output<T>(0);
    const auto scale = [norm](Index c, Index count)
                           HWY_ATTR { return load(norm.inverse_deviation + c, count) * load(norm.weight + c, count); };
    // What the channels' elements get, as a function of their offset.
    const auto shares = [=, x = at.input<T>(1), d_weight = at.output<float>(1), d_bias = at.output<float>(2)](
                            Index c, Index count) HWY_ATTR {
      const Floats factor = scale(c, count) * share;
      return [=, mean = load(norm.mean + c, count), offset = load(d_bias + c, count) * factor,
              slope = load(d_weight + c, count) * load(norm.inverse_deviation + c, count) * factor](Index i)
                 HWY_ATTR { return multiply_add(load(x + i, count) - mean, slope, offset); };
    };
    const bool tiled = windows.tile();
    const auto body = [=, dy = at.input<T>(0), places = at.input<std::uint8_t>(5)](
                          Index offset, Index c, Index count, const auto& for_each_place) HWY_ATTR {
      const auto share_of = shares(c, count);
      const Floats g = load(dy + offset, count) * scale(c, count);
      const Floats winner = to_floats(load(places + offset, count));
      for_each_place([&](Index to, float place) HWY_ATTR {
        store((tiled ? share_of(to) : load(dx + to, count)) + select(winner == place, g, 0), dx + to, count);
      });
    };
    for (Index image = begin; image < end; ++image) {
      for (Index i = image * windows.image_size(); !tiled && i < (image + 1) * windows.image_size();
           i += windows.channels) {
        for (Index c = 0; c < windows.channels; c += lanes)
          store(shares(c, windows.channels - c)(i + c), dx + i + c, windows.channels - c);
      }
      windows.for_each(image, body);
    }
  });
}

template <class T>
Kernel forward(const BatchNorm& op, const Operands& operands, Context& context) {
  const Index channels = operands.inputs[0].shape.back();
  const Index rows = operands.inputs[0].size() / channels;
  const ColumnSums<2> sums(1, rows, channels);
  std::optional<Windows> windows;
  if (op.pool) windows.emplace(*op.pool, operands.inputs[0].shape, operands.outputs[0].shape);
  const auto run = [=, &context, eps = op.eps, relu = op.relu](const Addresses& at) HWY_ATTR {
    // Sums are taken around the first row, so that a large mean does not drown the variance.
    const T* const x = at.input<T>(0);
    sums.add(context, at.scratch, [=](Index row, Index c, Index count) HWY_ATTR {
      const Floats value = load(x + (row * channels) + c, count) - load(x + c, count);
      return std::array{value, value * value};
    });
    auto* const saved = at.output<float>(1);
    for (Index c = 0; c < channels; ++c) {
      const auto n = static_cast<double>(rows);
      const double offset = sums.total(at.scratch, 0, 0, c) / n;
      const double variance = std::max((sums.total(at.scratch, 0, 1, c) / n) - (offset * offset), 0.0);
      at.output<float>(2)[c] = saved[c] = static_cast<float>(convert<float>(x[c]) + offset);
      at.output<float>(3)[c] = static_cast<float>(variance * n / std::max(n - 1, 1.0));
      saved[channels + c] = static_cast<float>(1 / std::sqrt(variance + eps));
    }

    const Normalizer norm{saved, saved + channels, at.input<float>(1), at.input<float>(2)};
    if (windows) return pool<T>(context, *windows, norm, at);
    for_each_vector(context, rows, channels,
                    [=, residual = at.input<T>(3), y = at.output<T>(0)](Index i, Index c, Index count) HWY_ATTR {
                      Floats value = norm.scaled(norm.normalised(load(x + i, count), c, count), c, count);
                      if (residual != nullptr) value = value + load(residual + i, count);
                      store(relu ? select(value < 0, 0, value) : value, y + i, count);
                    });
  };
  return {run, sums.scratch_bytes()};
}

template <class T>
Kernel backward(const BatchNormGradient& op, const Operands& operands, Context& context) {
  const Index channels = operands.inputs[0].shape.back();
  const Index rows = operands.inputs[0].size() / channels;
  const ColumnSums<2> sums(1, rows, channels);
  std::optional<Windows> windows;
  if (op.pool) windows.emplace(*op.pool, operands.inputs[1].shape, operands.inputs[0].shape);
  const auto run = [=, &context, relu = op.relu](const Addresses& at) HWY_ATTR {
    const Normalizer norm{at.input<float>(4), at.input<float>(4) + channels, at.input<float>(2), at.input<float>(3)};
    // The gradient behind the ReLU, and the normalised x: after a pooling, that of each maximum.
    const auto read = [=, dy = at.input<T>(0), x = at.input<T>(windows ? 6 : 1), y = windows ? nullptr : at.input<T>(5),
                       more_dy = at.input<T>(7)](Index i, Index c, Index count) HWY_ATTR {
      const Floats normalised = norm.normalised(load(x + i, count), c, count);
      Floats g = more_dy != nullptr ? load(dy + i, count) + load(more_dy + i, count) : load(dy + i, count);
      if (relu) g = select((y != nullptr ? load(y + i, count) : norm.scaled(normalised, c, count)) <= 0, 0, g);
      return std::array{g, normalised};
    };
    sums.add(context, at.scratch, [=](Index row, Index c, Index count) HWY_ATTR {
      const auto [g, normalised] = read((row * channels) + c, c, count);
      return std::array{g * normalised, g};
    });
    auto* const d_weight = at.output<float>(1);
    auto* const d_bias = at.output<float>(2);
    for (Index c = 0; c < channels; ++c) {
      d_weight[c] = static_cast<float>(sums.total(at.scratch, 0, 0, c));
      d_bias[c] = static_cast<float>(sums.total(at.scratch, 0, 1, c));
    }

    if (windows) return unpool<T>(context, *windows, norm, at);
    const float share = 1.F / static_cast<float>(rows);
    for_each_vector(context, rows, channels,
                    [=, dx = at.output<T>(0), d_residual = at.output<T>(3)](Index i, Index c, Index count) HWY_ATTR {
                      const auto [g, normalised] = read(i, c, count);
                      const Floats centred =
                          g - (multiply_add(normalised, load(d_weight + c, count), load(d_bias + c, count)) * share);
                      store(centred * load(norm.inverse_deviation + c, count) * load(norm.weight + c, count), dx + i,
                            count);
                      if (d_residual != nullptr) store(g, d_residual + i, count);
                    });
  };
  return {run, sums.scratch_bytes()};
}

}  // namespace

Kernel batch_norm(const BatchNorm& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(forward);
}

Kernel batch_norm_gradient(const BatchNormGradient& op, const Operands& operands, Context& context) {
  return TROUPE_FOR_FLOAT_TYPE(backward);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(batch_norm, BatchNorm)
TROUPE_DISPATCH(batch_norm_gradient, BatchNormGradient)
}  // namespace troupe::cpu
#endif
