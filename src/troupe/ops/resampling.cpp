// Each of these ops works on one dimension after another. All but the maximum are a sparse matrix along each, and their
// gradient is its transpose.

#include "troupe/ops/resampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "troupe/ops/custom.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/indexing.hpp"
#include "troupe/ops/detail/convolution.hpp"
#include "troupe/ops/detail/shaping.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace detail {
namespace {

struct Tap {
  Index to;
  Index from;
  double weight;
};

Tensor multiply_along(const Tensor& x, int dim, Index size, std::vector<Tap> taps) {
  expect(std::ssize(taps) <= INT32_MAX, "resample", "smaller windows", {x});
  std::ranges::stable_sort(taps, {}, &Tap::to);
  std::vector<std::int32_t> starts(size + 1);
  std::vector<std::int32_t> sources;
  std::vector<float> weights;
  for (Tap& tap : taps) {
    ++starts[tap.to + 1];
    sources.push_back(static_cast<std::int32_t>(tap.from));
    weights.push_back(static_cast<float>(tap.weight));
    std::swap(tap.to, tap.from);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const Grid from = lines_of(x, dim);
  const Grid to{from.outer, size, from.inner, 2 + (std::ssize(taps) / size)};
  TensorType type = x.type();
  type.shape[dim] = size;
  const auto upload = [&](const auto& values) { return Tensor(values, {std::ssize(values)}, x.device()); };
  const Tensor value =
      for_each("resample", Resample{from, to}, to, {x, upload(starts), upload(sources), upload(weights)}, type);
  return with_gradient(
      value, {x}, [=](const Gradient& at) { return std::vector{multiply_along(at.gradient, dim, from.middle, taps)}; });
}

/// The number of spatial dimensions.
int expect_spatial(std::string_view op, const Tensor& x) {
  expect(is_floating(x.dtype()) && x.rank() >= 3 && element_count(std::span(x.shape()).subspan(2)) > 0, op,
         "floating-point x[batch, channels, ...] with spatial dimensions that are not empty", {x});
  return x.rank() - 2;
}

/// `taps_of(d, i)` says what element i along the spatial dimension d of the result is made of.
Tensor resample(const Tensor& x, const Shape& sizes, const std::function<std::vector<Tap>(int, Index)>& taps_of) {
  Tensor y = channels_last(cast(x, DType::f32));
  for (int d = 0; d < std::ssize(sizes); ++d) {
    std::vector<Tap> taps;
    for (Index i = 0; i < sizes[d]; ++i) std::ranges::copy(taps_of(d, i), std::back_inserter(taps));
    y = multiply_along(y, d + 1, sizes[d], std::move(taps));
  }
  return cast(channels_first(y), x.dtype());
}

struct Window {
  Index begin;
  Index end;

  /// Window i of `count` that cover a size.
  static Window adaptive(Index i, Index count, Index size) {
    return {i * size / count, (((i + 1) * size) + count - 1) / count};
  }

  std::vector<Tap> mean(Index to, std::optional<Index> divisor = {}) const {
    std::vector<Tap> taps;
    taps.reserve(end - begin);
    for (Index from = begin; from < end; ++from) taps.push_back({to, from, 1. / divisor.value_or(end - begin)});
    return taps;
  }
};

}  // namespace
}  // namespace detail

using detail::expect;
using detail::Index;
using detail::resolve_sizes;
using detail::Tap;
using detail::Window;

Tensor avg_pool(const Tensor& x, const Sizes& window, const AveragePoolOptions& options) {
  const int dims = detail::expect_spatial("avg_pool", x);
  const Shape width = resolve_sizes("avg_pool", "a window", window, dims, 1);
  const Shape stride =
      resolve_sizes("avg_pool", "a stride", options.stride.values.empty() ? window : options.stride, dims, 1);
  const Shape padding = resolve_sizes("avg_pool", "padding", options.padding, dims, 0);
  Shape sizes(dims);
  for (int d = 0; d < dims; ++d) {
    sizes[d] = detail::window_places(x.size(d + 2), width[d], stride[d], padding[d]);
    expect(padding[d] <= width[d] / 2 && sizes[d] > 0, "avg_pool",
           "padding of at most half the window, and a padded x at least as large as the window", {x});
  }
  return detail::resample(x, sizes, [&](int d, Index i) {
    const Index begin = (i * stride[d]) - padding[d];
    const Window inside{std::max<Index>(begin, 0), std::min(begin + width[d], x.size(d + 2))};
    return options.count_include_pad ? inside.mean(i, width[d]) : inside.mean(i);
  });
}

Tensor adaptive_avg_pool(const Tensor& x, const Sizes& size) {
  const Shape sizes =
      resolve_sizes("adaptive_avg_pool", "a size", size, detail::expect_spatial("adaptive_avg_pool", x), 1);
  return detail::resample(x, sizes,
                          [&](int d, Index i) { return Window::adaptive(i, sizes[d], x.size(d + 2)).mean(i); });
}

// The last dimension first, so that of equal elements the first in row-major order wins.
Tensor adaptive_max_pool(const Tensor& x, const Sizes& size) {
  const Shape sizes =
      resolve_sizes("adaptive_max_pool", "a size", size, detail::expect_spatial("adaptive_max_pool", x), 1);
  Tensor y = detail::channels_last(x);
  for (int dim = x.rank() - 2; dim >= 1; --dim) {
    const Index count = sizes[dim - 1];
    const Index widest = (y.size(dim) / count) + 2;
    std::vector<std::int32_t> places(count * widest);
    for (Index i = 0; i < std::ssize(places); ++i) {
      const auto [begin, end] = Window::adaptive(i / widest, count, y.size(dim));
      places[i] = static_cast<std::int32_t>(std::min(begin + (i % widest), end - 1));
    }
    Shape windows = y.shape();
    windows[dim] = widest;
    windows.insert(windows.begin() + dim, count);
    y = max(reshape(index_select(y, dim, Tensor(places, {count * widest}, x.device())), windows), dim + 1).values;
  }
  return detail::channels_first(y);
}

Tensor interpolate(const Tensor& x, const Sizes& size, const InterpolateOptions& options) {
  const Shape sizes = resolve_sizes("interpolate", "a size", size, detail::expect_spatial("interpolate", x), 1);
  expect(options.mode == Interpolation::linear || !options.align_corners, "interpolate",
         "`align_corners` only with `linear`");
  return detail::resample(x, sizes, [&](int d, Index i) -> std::vector<Tap> {
    const Index last = x.size(d + 2) - 1;
    const double scale = static_cast<double>(last + 1) / sizes[d];
    if (options.mode == Interpolation::nearest) {  // In f32, to round as PyTorch does.
      return {{i, std::min(static_cast<Index>(static_cast<float>(i) * static_cast<float>(scale)), last), 1}};
    }
    const double place = options.align_corners ? static_cast<double>(i * last) / std::max<Index>(sizes[d] - 1, 1)
                                               : std::max(0., ((i + 0.5) * scale) - 0.5);
    const auto below = static_cast<Index>(place);
    return {{i, below, 1 - (place - below)}, {i, std::min(below + 1, last), place - below}};
  });
}

Tensor upsample(const Tensor& x, const Sizes& factor, const InterpolateOptions& options) {
  Shape sizes = resolve_sizes("upsample", "a factor", factor, detail::expect_spatial("upsample", x), 1);
  for (int d = 0; d < std::ssize(sizes); ++d) sizes[d] *= x.size(d + 2);
  return interpolate(x, sizes, options);
}

}  // namespace troupe
