// Linear filters. All are sums of lines that lie in the cache, shifted against each other.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/images/sums.cpp"
#include <hwy/foreach_target.h>

#include <bit>
#include <complex>
#include <numbers>

#include "backends/cpu/images/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// `terms(add)` calls `add(line, weight)` for each term of the sum.
template <class Pixel, class Terms>
HWY_INLINE void sum_lines(Pixel* to, Index length, const Terms& terms) {
  for (Index x = 0; x < length; x += 4 * lanes) {
    Floats sums[4] = {0, 0, 0, 0};
    terms([&](const float* line, Floats weight) HWY_ATTR {
      HWY_UNROLL(4)
      for (Index i = 0; i < 4; ++i) sums[i] = multiply_add(load(line + x + (i * lanes)), weight, sums[i]);
    });
    HWY_UNROLL(4)
    for (Index i = 0; i < 4; ++i) {
      if (const Index place = x + (i * lanes); place < length) store_pixels(sums[i], to + place, length - place);
    }
  }
}

template <class Pixel>
using FloatRows = WindowRows<Pixel, float>;

template <class Pixel>
void filter_rows(ImageWindow window, const float* weights, FloatRows<Pixel>& rows, Pixel* to, Index count) {
  for (Index y = 0; y < count; ++y, to += window.planes.width) {
    rows.advance();
    sum_lines(to, window.planes.width, [&](const auto& add) HWY_ATTR {
      for (Index row = 0; row < window.rows; ++row) {
        for (Index x = 0; x < window.columns; ++x) add(rows[row] + x, weights[(row * window.columns) + x]);
      }
    });
  }
}

template <class Pixel>
void filter_separably(ImageWindow window, const float* weights, FloatRows<Pixel>& rows, Pixel* to, Index count,
                      float* columns) {
  for (Index y = 0; y < count; ++y, to += window.planes.width) {
    rows.advance();
    sum_lines(columns, rows.length(), [&](const auto& add) HWY_ATTR {
      for (Index row = 0; row < window.rows; ++row) add(rows[row], weights[row]);
    });
    sum_lines(to, window.planes.width, [&](const auto& add) HWY_ATTR {
      for (Index x = 0; x < window.columns; ++x) add(columns + x, weights[window.rows + x]);
    });
  }
}

/// Box filters in about the same time for any window. Nothing is subtracted, so errors and infinities stay local.
///
/// Rows come in strips as high as the window, which so covers the end of one strip and the start of the next (van
/// Herk, 1992). Along a row, sums of a few neighbours serve several windows.
template <class Pixel>
void average_rows(ImageWindow window, FloatRows<Pixel>& rows, Pixel* to, Index count, Scratch& scratch) {
  auto* const start = scratch.take<float>(line_bytes<float>(window));
  auto* const columns = scratch.take<float>(line_bytes<float>(window));
  auto* const groups = scratch.take<float>(line_bytes<float>(window));
  const auto group = static_cast<Index>(std::sqrt(window.columns));
  const Index grouped = window.columns / group * group;
  const Index length = rows.length();
  const float weight = 1 / static_cast<float>(window.area());
  const auto add_up = [length](const float* a, const float* b, float* sum) HWY_ATTR {
    for (Index x = 0; x < length; x += lanes) store(load(a + x) + load(b + x), sum + x);
  };
  for (Index y = 0; y < count; ++y, to += window.planes.width) {
    rows.advance();
    if (y % window.rows == 0) {
      for (Index row = window.rows - 2; row >= 0; --row) add_up(rows[row], rows[row + 1], rows[row]);
      std::fill_n(start, length, 0);
    } else {
      add_up(start, rows[window.rows - 1], start);
    }
    add_up(rows[0], start, columns);
    sum_lines(groups, length - group + 1, [&](const auto& add) HWY_ATTR {
      for (Index x = 0; x < group; ++x) add(columns + x, 1);
    });
    sum_lines(to, window.planes.width, [&](const auto& add) HWY_ATTR {
      for (Index x = 0; x < grouped; x += group) add(groups + x, weight);
      for (Index x = grouped; x < window.columns; ++x) add(columns + x, weight);
    });
  }
}

/// Lines of complex numbers, whose count is a power of two.
struct ComplexLines {
  float* values;
  Index count;
  Index stride;

  /// `part` is 0 for the real one, and 1 for the imaginary.
  float* line(Index row, Index part) const { return values + (((2 * row) + part) * stride); }

  /// The Fourier transform down each column, with its rows in bit-reversed order; or back from that, times `count`.
  /// `roots` has the first half of the roots of unity.
  template <bool Back>
  void transform(Index length, const std::complex<float>* roots) const {
    for (Index x = 0; x < length; x += 2 * lanes) {
      for (Index half = Back ? 1 : count / 2; half >= 1 && half < count; half = Back ? 2 * half : half / 2) {
        for (Index i = 0, step = count / 2 / half; i < half; ++i) {
          const std::complex<float> root = roots[i * step];
          for (Index row = i; row < count; row += 2 * half) {
            for (const Index at : {x, x + lanes})
              butterfly<Back>(line(row, 0) + at, line(row + half, 0) + at, stride, root);
          }
        }
      }
    }
  }

  template <bool Back>
  static HWY_INLINE void butterfly(float* a, float* b, Index apart, std::complex<float> root) {
    const Floats cosine = root.real();
    const Floats sine = Back ? -root.imag() : root.imag();
    const auto turn = [&](Floats* z) HWY_ATTR {
      z[1] = (std::exchange(z[0], (z[0] * cosine) - (z[1] * sine)) * sine) + (z[1] * cosine);
    };
    const Floats upper[2] = {load(a), load(a + apart)};
    Floats lower[2] = {load(b), load(b + apart)};
    if (Back) turn(lower);
    Floats difference[2] = {upper[0] - lower[0], upper[1] - lower[1]};
    if (!Back) turn(difference);
    store(upper[0] + lower[0], a);
    store(upper[1] + lower[1], a + apart);
    store(difference[0], b);
    store(difference[1], b + apart);
  }
};

/// A large kernel by Fourier transforms down the columns, which need no shuffles, and then directly along the rows. So
/// time grows with its width, and not with its area. Two strips of rows are the two parts of one transform.
class SpectralFilter {
 public:
  explicit SpectralFilter(const ImageWindow& window)
      : window_(window),
        count_(static_cast<Index>(
            std::bit_ceil(std::size_t{1} * (window.rows + std::min(2 * window.rows, window.planes.height))))) {
    for (Index i = 0; i < count_ / 2; ++i) roots_.emplace_back(std::polar(1.0, -2 * std::numbers::pi * i / count_));
  }

  /// The rows of the result that one part of a transform gives.
  Index strip() const { return count_ - window_.rows + 1; }
  Index bytes() const { return (((2 * count_) + 1) * line_bytes<float>(window_)) + (2 * count_ * kernel_line()); }

  template <class Pixel>
  void operator()(const float* weights, FloatRows<Pixel>& rows, Pixel* to, Index count, Scratch& scratch) const {
    const Index line = line_bytes<float>(window_);
    const Index width = window_.planes.width;
    const ComplexLines kernel = spectrum_of(weights, scratch);
    const ComplexLines lines{scratch.take<float>(2 * count_ * line), count_, line / Index{sizeof(float)}};
    auto* const spare = scratch.take<float>(line);
    for (; count > 0; count -= 2 * strip()) {
      for (const Index part : {0, 1}) read(rows, std::clamp<Index>(count - (part * strip()), 0, strip()), lines, part);
      lines.transform<false>(rows.length(), roots_.data());
      for (Index row = 0; row < count_; ++row) multiply(lines, kernel, row, spare);
      lines.transform<true>(width, roots_.data());
      for (Index y = 0; y < std::min(count, 2 * strip()); ++y, to += width) {
        sum_lines(to, width, [from = lines.line(y % strip(), y / strip())](const auto& add) HWY_ATTR { add(from, 1); });
      }
    }
  }

 private:
  Index kernel_line() const { return line_bytes<float>({.columns = window_.columns}); }

  ComplexLines spectrum_of(const float* weights, Scratch& scratch) const {
    const ComplexLines kernel{scratch.take<float>(2 * count_ * kernel_line()), count_,
                              kernel_line() / Index{sizeof(float)}};
    std::fill(kernel.values, kernel.line(count_, 0), 0);
    for (Index row = 0; row < window_.rows; ++row) {
      for (Index x = 0; x < window_.columns; ++x) kernel.line((count_ - row) % count_, 0)[x] = *weights++ / count_;
    }
    kernel.transform<false>(window_.columns, roots_.data());
    return kernel;
  }

  /// The lines that the next `results` rows need, and then zeros.
  template <class Pixel>
  void read(FloatRows<Pixel>& rows, Index results, const ComplexLines& lines, Index part) const {
    Index filled = 0;
    for (Index y = 0; y < results; ++y) {
      rows.advance();
      for (; filled < y + window_.rows; ++filled)
        std::copy_n(rows[filled - y], rows.length(), lines.line(filled, part));
    }
    for (; filled < count_; ++filled) std::fill_n(lines.line(filled, part), rows.length(), 0);
  }

  void multiply(const ComplexLines& lines, const ComplexLines& kernel, Index row, float* spare) const {
    float* const real = lines.line(row, 0);
    float* const imaginary = lines.line(row, 1);
    const auto product = [&](float* to, const float* same, const float* other, float sign) HWY_ATTR {
      sum_lines(to, window_.planes.width, [&](const auto& add) HWY_ATTR {
        for (Index x = 0; x < window_.columns; ++x) {
          add(same + x, kernel.line(row, 0)[x]);
          add(other + x, sign * kernel.line(row, 1)[x]);
        }
      });
    };
    product(spare, real, imaginary, -1);
    product(imaginary, imaginary, real, 1);  // In place: a sum reads nothing to its left.
    std::copy_n(spare, window_.planes.width, real);
  }

  ImageWindow window_;
  Index count_;
  std::vector<std::complex<float>> roots_;
};

template <class Pixel>
Kernel sums_of(const WindowSum& body, Index planes, Context& context) {
  const ImageWindow window = body.window;
  if (body.form == WindowSum::Weights::each && window.rows >= 11 && window.columns >= 11) {
    const SpectralFilter spectral(window);
    return along_rows<Pixel, float>(
        window, planes, 2 * spectral.strip(), spectral.bytes(), context,
        [spectral](const Addresses& at, auto& rows, Pixel* to, Index count, Scratch& scratch)
            HWY_ATTR { spectral(at.input<float>(1), rows, to, count, scratch); });
  }
  const Index line = line_bytes<float>(window);
  const auto filter = [=](const Addresses& at, auto& rows, Pixel* to, Index count, Scratch& scratch) HWY_ATTR {
    if (body.form == WindowSum::Weights::each) return filter_rows(window, at.input<float>(1), rows, to, count);
    if (body.form == WindowSum::Weights::even && window.area() > 49)
      return average_rows(window, rows, to, count, scratch);
    filter_separably(window, at.input<float>(1), rows, to, count, scratch.take<float>(line));
  };
  return along_rows<Pixel, float>(window, planes, window.rows, 3 * line, context, filter);
}

}  // namespace

Kernel window_sum(const WindowSum& body, const Grid& grid, Context& context) {
  return (body.window.planes.bytes ? sums_of<std::uint8_t> : sums_of<float>)(body, grid.outer, context);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH_BODY(window_sum, WindowSum)
}  // namespace troupe::cpu
#endif
