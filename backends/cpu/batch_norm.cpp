// Batch normalisation with its ReLU and residual in two passes over memory each way: one for the sums, one to apply
// them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/column_sums-inl.hpp"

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

template <class T>
Kernel forward(const BatchNorm& op, const Operands& operands, Context& context) {
  const Index channels = operands.inputs[0].shape.back();
  const Index rows = operands.inputs[0].size() / channels;
  const ColumnSums<2> sums(1, rows, channels);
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
  const auto run = [=, &context, relu = op.relu](const Addresses& at) HWY_ATTR {
    const Normalizer norm{at.input<float>(4), at.input<float>(4) + channels, at.input<float>(2), at.input<float>(3)};
    // The gradient behind the ReLU, and the normalised x.
    const auto read = [=, dy = at.input<T>(0), x = at.input<T>(1), y = at.input<T>(5), more_dy = at.input<T>(7)](
                          Index i, Index c, Index count) HWY_ATTR {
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
