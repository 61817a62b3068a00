#include <algorithm>
#include <numeric>

#include "troupe/ops/convolution.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/bodies/windows.hpp"
#include "troupe/ops/detail/vision.hpp"
#include "troupe/ops/shaping.hpp"
#include "troupe/ops/vision.hpp"

namespace troupe {
namespace detail {
namespace {

using Weights = WindowSum::Weights;

/// Rows and columns.
Shape window_size(std::string_view op, const Sizes& size) {
  Shape resolved = resolve_sizes(op, "size", size, 2, 1);
  expect(std::ranges::max(resolved) <= 4095, op, "a window of at most 4095 pixels a side");
  return resolved;
}

ImageWindow window_over(std::string_view op, const Tensor& pixels, const Shape& size, const PadOptions& border) {
  return {planes_of(op, pixels, border), static_cast<int>(size[0]), static_cast<int>(size[1])};
}

/// The first input has the pixels.
template <class Body>
Tensor for_each_window(const std::string& op, const Body& body, const std::vector<Tensor>& inputs, DType dtype) {
  Grid grid = grid_of_images(op, inputs.front());
  grid.cost = body.window.area();
  return for_each(op, body, grid, inputs, {dtype, inputs.front().shape()});
}

/// A body visits all of its window, so a large one is taken down its columns and then along its rows.
bool takes_two_passes(const Tensor& pixels, const Shape& size) {
  return !takes_whole_rows(pixels.device()) && std::ranges::min(size) > 1 && element_count(size) > 25;
}

/// With all that the windows reach along one dimension. Unlike `pad`, it reflects and wraps as often as that takes.
Tensor extended(const Tensor& pixels, int dim, Index window, const PadOptions& border) {
  if (border.mode == PadMode::constant) {
    std::vector<Index> widths{window / 2, (window - 1) / 2};
    if (dim == -2) widths.insert(widths.begin(), {0, 0});
    return pad(pixels, widths, border);
  }
  std::vector<std::int32_t> sources(pixels.size(dim) + window - 1);
  for (Index i = 0; i < std::ssize(sources); ++i) {
    sources[i] = static_cast<std::int32_t>(source_of(i - (window / 2), pixels.size(dim), border.mode));
  }
  return index_select(pixels, dim, Tensor(sources, {std::ssize(sources)}, pixels.device()));
}

/// `filter2d` as a convolution, for its gradient.
Tensor filter_formula(const Tensor& pixels, const Tensor& kernel, const PadOptions& border) {
  const Tensor planes = reshape(pixels, {-1, 1, pixels.size(-2), pixels.size(-1)});
  const Tensor wider = extended(extended(planes, -2, kernel.size(0), border), -1, kernel.size(1), border);
  return reshape(conv2d(wider, reshape(kernel, {1, 1, kernel.size(0), kernel.size(1)})), pixels.shape());
}

/// `weights` has one for each row of the window and then one for each column, and each of the two adds up to 1.
Tensor blur(const std::string& op, const Tensor& images, const Shape& size, const std::vector<float>& weights,
            Weights form, const PadOptions& border) {
  const Tensor pixels = kernel_pixels(op, images);
  if (pixels.size() == 0) return images;
  const ImageWindow window = window_over(op, pixels, size, border);
  const Tensor both(weights, {std::ssize(weights)}, pixels.device());
  const Tensor down = reshape(slice(both, 0, 0, size[0]), {-1, 1});
  const Tensor across = reshape(slice(both, 0, size[0], both.size()), {1, -1});
  if (takes_two_passes(pixels, size)) {
    const PadOptions same{border.mode, window.planes.outside};
    const Tensor blurred = filter2d(filter2d(cast(pixels, DType::f32), down, same), across, same);
    return cast(window.planes.bytes ? round(blurred) : blurred, images.dtype());
  }
  Tensor value = for_each_window(op, WindowSum{window, form}, {pixels, both}, pixels.dtype());
  if (window.planes.bytes) return value;
  const Tensor formula = filter_formula(filter_formula(pixels, down, border), across, border);
  return cast(with_gradient_of(value, formula), images.dtype());
}

Tensor taps_of(const StructuringElement& element, Device device) {
  std::vector<std::int32_t> taps;
  const auto columns = static_cast<int>(element.size[1]);
  for (int i = 0; i < std::ssize(element.covers); ++i) {
    if (element.covers[i] != 0) taps.insert(taps.end(), {i / columns, i % columns});
  }
  return {taps, {std::ssize(taps) / 2, 2}, device};
}

/// A value that was picked from each window, with its gradient.
Tensor as_picked(const Tensor& value, const Tensor& pixels, const ImageWindow& window, const Tensor& taps) {
  if (window.planes.bytes || value.size() == 0) return value;
  const WindowSource body{window, static_cast<int>(taps.size(0))};
  const Tensor sources = for_each_window("window_source", body, {pixels, taps, value}, DType::i32);
  const Index size = window.planes.size();
  const Tensor picks = pick_pixels(reshape(pixels, {-1, 1, size}), reshape(sources, {-1, size}));
  return with_gradient_of(value, reshape(picks, pixels.shape()));
}

Tensor extreme(const std::string& op, const Tensor& pixels, const StructuringElement& element, const PadOptions& border,
               bool largest) {
  const Shape& size = element.size;
  if (takes_two_passes(pixels, size) && std::ranges::count(element.covers, 0) == 0) {
    const Tensor halfway = extreme(op, pixels, StructuringElement::rectangle({size[0], 1}), border, largest);
    return extreme(op, halfway, StructuringElement::rectangle({1, size[1]}), border, largest);
  }
  const Tensor taps = taps_of(element, pixels.device());
  const WindowExtreme body{window_over(op, pixels, size, border), static_cast<int>(taps.size(0)), largest};
  return for_each_window(op, body, {pixels, taps}, pixels.dtype());
}

Tensor morph(const std::string& op, const Tensor& images, const StructuringElement& element,
             const MorphologyOptions& options, bool largest) {
  expect(element.size.size() == 2 && element_count(window_size(op, element.size)) == std::ssize(element.covers) &&
             std::ranges::max(element.covers) != 0,
         op, "a structuring element with an entry for each of its rows and columns, not all 0");
  expect(options.iterations >= 0 && options.iterations <= 4095, op, "from 0 to 4095 iterations");
  Tensor pixels = images.dtype() == DType::boolean ? images : kernel_pixels(op, images);
  const PadOptions border = options.border.value_or(PadOptions{.value = largest ? -HUGE_VAL : HUGE_VAL});
  const ImageWindow window = window_over(op, pixels, element.size, border);
  const Tensor taps = taps_of(element, pixels.device());
  for (int i = 0; i < options.iterations; ++i) {
    pixels = as_picked(extreme(op, pixels, element, border, largest), pixels, window, taps);
  }
  return cast(pixels, images.dtype());
}

/// `covers` is given a pixel's distances from the middle, down and across, and those of the first pixel.
template <class Covers>
StructuringElement element_of(const Sizes& size, const Covers& covers) {
  StructuringElement element{window_size("StructuringElement", size)};
  const Index top = element.size[0] / 2;
  const Index left = element.size[1] / 2;
  for (Index row = 0; row < element.size[0]; ++row) {
    for (Index column = 0; column < element.size[1]; ++column) {
      element.covers.push_back(covers(std::abs(row - top), std::abs(column - left), top, left));
    }
  }
  return element;
}

}  // namespace
}  // namespace detail

using detail::expect;
using detail::Index;

Tensor filter2d(const Tensor& images, const Tensor& kernel, const PadOptions& border) {
  const Tensor pixels = detail::kernel_pixels("filter2d", images);
  expect(kernel.rank() == 2 && kernel.size() > 0, "filter2d", "a kernel[rows, columns] that is not empty", {kernel});
  const Shape size = detail::window_size("filter2d", kernel.shape());
  if (pixels.size() == 0) return images;
  const Tensor weights = cast(kernel, DType::f32);
  const detail::WindowSum body{detail::window_over("filter2d", pixels, size, border), detail::Weights::each};
  Tensor value = detail::for_each_window("filter2d", body, {pixels, weights}, pixels.dtype());
  if (body.window.planes.bytes) return value;
  return cast(detail::with_gradient_of(value, detail::filter_formula(pixels, weights, border)), images.dtype());
}

Tensor box_blur(const Tensor& images, const Sizes& size, const PadOptions& border) {
  const Shape sides = detail::window_size("box_blur", size);
  std::vector<float> weights;
  for (const Index side : sides) weights.insert(weights.end(), side, 1 / static_cast<float>(side));
  return detail::blur("box_blur", images, sides, weights, detail::Weights::even, border);
}

Tensor gaussian_blur(const Tensor& images, const Sizes& size, double sigma, const PadOptions& border) {
  const Shape sides = detail::window_size("gaussian_blur", size);
  expect(element_count(sides) % 2 == 1 && sigma > 0, "gaussian_blur", "an odd size, and a sigma above 0");
  std::vector<float> weights;
  for (const Index side : sides) {
    std::vector<double> bell;
    for (Index i = -(side / 2); i <= side / 2; ++i) bell.push_back(std::exp(-std::pow(i / sigma, 2) / 2));
    const double total = std::reduce(bell.begin(), bell.end());
    for (const double weight : bell) weights.push_back(static_cast<float>(weight / total));
  }
  return detail::blur("gaussian_blur", images, sides, weights, detail::Weights::separable, border);
}

Tensor median_blur(const Tensor& images, const Sizes& size, const PadOptions& border) {
  const Shape sides = detail::window_size("median_blur", size);
  expect(element_count(sides) % 2 == 1 && std::ranges::max(sides) <= 255, "median_blur", "an odd size up to 255");
  const Tensor pixels = detail::kernel_pixels("median_blur", images);
  const detail::WindowMedian body{detail::window_over("median_blur", pixels, sides, border)};
  Tensor value = detail::for_each_window("median_blur", body, {pixels}, pixels.dtype());
  const Tensor taps = detail::taps_of(StructuringElement::rectangle(sides), pixels.device());
  return cast(detail::as_picked(value, pixels, body.window, taps), images.dtype());
}

StructuringElement StructuringElement::rectangle(const Sizes& size) {
  return detail::element_of(size, [](auto... /*distances*/) { return true; });
}

StructuringElement StructuringElement::cross(const Sizes& size) {
  return detail::element_of(size, [](Index down, Index across, auto... /*first*/) { return down == 0 || across == 0; });
}

StructuringElement StructuringElement::ellipse(const Sizes& size) {
  return detail::element_of(size, [](Index down, Index across, double top, double left) {
    return top == 0 || across <= std::lrint(left * std::sqrt(1 - std::pow(down / top, 2)));
  });
}

Tensor erode(const Tensor& images, const StructuringElement& element, const MorphologyOptions& options) {
  return detail::morph("erode", images, element, options, /*largest=*/false);
}

Tensor dilate(const Tensor& images, const StructuringElement& element, const MorphologyOptions& options) {
  return detail::morph("dilate", images, element, options, /*largest=*/true);
}

}  // namespace troupe
