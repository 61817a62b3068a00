// A short Fourier transform is a product with its matrix, which beats butterflies on both kinds of device. A long one
// is split into short ones by Cooley and Tukey's rule, or by Bluestein's where its length has no small factor. So there
// is no kernel here, and no gradient rule.

#include "troupe/ops/signal.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "troupe/ops/creation.hpp"
#include "troupe/ops/detail/arguments.hpp"
#include "troupe/ops/detail/table.hpp"
#include "troupe/ops/elementwise.hpp"
#include "troupe/ops/indexing.hpp"
#include "troupe/ops/matmul.hpp"
#include "troupe/ops/shaping.hpp"

namespace troupe {
namespace {

using detail::expect;
using detail::shared_table;
using Index = std::int64_t;

constexpr Index longest_real_product = 512;
constexpr Index longest_complex_product = 128;

/// The real (0) or the imaginary (1) part of exp(-2 pi i k / n); exact on the axes.
double root_of_unity(Index k, Index n, Index part) {
  const Index quarters = ((4 * (k % n)) + (part * n)) % (4 * n);
  return quarters % (2 * n) == n ? 0 : std::cos(std::numbers::pi / 2 * static_cast<double>(quarters) / n);
}

struct Complex {
  Tensor real;
  Tensor imag;

  /// Does the same to both parts.
  template <class Function>
  Complex map(const Function& function) const {
    return {function(real), function(imag)};
  }

  Complex conjugate() const { return {real, -imag}; }

  Complex operator*(const Complex& other) const {
    return {(real * other.real) - (imag * other.imag), (real * other.imag) + (imag * other.real)};
  }
};

/// The matrix of exp(-2 pi i exponent(row, column) / n).
template <class Exponent>
Complex roots(const std::string& name, const Shape& shape, Index n, Device device, const Exponent& exponent) {
  const auto part = [&](Index which) {
    return shared_table(name + to_string({n, which}), shape, device,
                        [&](Index row, Index column) { return root_of_unity(exponent(row, column), n, which); });
  };
  return {part(0), part(1)};
}

/// Cuts the last dimension to a length, or pads it with zeros.
Tensor resized(const Tensor& x, Index length) { return pad(x, {0, length - x.size(-1)}); }

Complex transform(const Complex& z);

/// With jk = (j^2 + k^2 - (k - j)^2) / 2 the transform is a convolution, which may be padded to a power of two.
Complex by_convolution(const Complex& z) {
  const Index n = z.real.size(-1);
  const Device device = z.real.device();
  const auto length = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * n)));
  const Complex wrapped = roots("chirp", {1, length}, 2 * n, device, [&](Index /*row*/, Index j) {
    return std::min(j, length - j) * std::min(j, length - j);
  });
  const auto to_length = [](Index size) { return [=](const Tensor& part) { return resized(part, size); }; };
  const Complex chirp = wrapped.map(to_length(n));
  const Complex product = transform((z * chirp).map(to_length(length))) * transform(wrapped.conjugate());
  const Complex convolved = transform(product.conjugate()).map(to_length(n)).conjugate();
  return convolved.map([&](const Tensor& part) { return part / length; }) * chirp;
}

/// Of each row of z[rows, n].
Complex transform(const Complex& z) {
  const Index rows = z.real.size(0);
  const Index n = z.real.size(1);
  const Device device = z.real.device();
  if (n <= longest_complex_product) {
    const Complex matrix = roots("dft", {n, n}, n, device, std::multiplies());
    return {matmul(z.real, matrix.real) - matmul(z.imag, matrix.imag),
            matmul(z.real, matrix.imag) + matmul(z.imag, matrix.real)};
  }
  Index a = std::min(static_cast<Index>(std::sqrt(n)), longest_complex_product);
  while (n % a != 0) --a;
  if (a == 1) return by_convolution(z);

  // Each row as a matrix [a, b]: transform its columns, turn each element, transform its rows, and read it by columns.
  const Index b = n / a;
  const auto transposed = [&](Index height, Index width, const Shape& shape) {
    return [=](const Tensor& part) { return reshape(transpose(reshape(part, {rows, height, width}), 1, 2), shape); };
  };
  const Complex columns = transform(z.map(transposed(a, b, {rows * b, a}))).map([&](const Tensor& part) {
    return reshape(part, {rows, b, a});
  });
  const Complex turned = columns * roots("dft", {b, a}, n, device, std::multiplies());
  return transform(turned.map(transposed(b, a, {rows * a, b}))).map(transposed(a, b, {rows, n}));
}

/// [n, bins * 2]: what each element adds to each part of each bin.
Tensor real_matrix(Index n, Device device) {
  return shared_table("rfft", {n, 2 * ((n / 2) + 1)}, device,
                      [&](Index j, Index column) { return root_of_unity(j * (column / 2), n, column % 2); });
}

/// The first dimensions of x, and then others.
Shape leading(const Tensor& x, int dropped, const Shape& others = {}) {
  Shape shape(x.shape().begin(), x.shape().end() - dropped);
  shape.insert(shape.end(), others.begin(), others.end());
  return shape;
}

double to_mel(double hertz, bool slaney) {
  if (!slaney) return 2595 * std::log10(1 + (hertz / 700));
  return hertz < 1000 ? hertz * 3 / 200 : 15 + (27 * std::log(hertz / 1000) / std::log(6.4));
}

double to_hertz(double mel, bool slaney) {
  if (!slaney) return 700 * (std::pow(10, mel / 2595) - 1);
  return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

}  // namespace

Tensor rfft(const Tensor& x, std::optional<Index> n) {
  expect(x.rank() >= 1 && n.value_or(x.size(-1)) >= 1, "rfft", "x[..., n] and a length of at least 1", {x});
  const Index length = n.value_or(x.size(-1));
  const Index bins = (length / 2) + 1;
  const Tensor rows = reshape(resized(cast(x, DType::f32), length), {-1, length});
  const Shape shape = leading(x, 1, {bins, 2});
  if (length <= longest_real_product) return reshape(matmul(rows, real_matrix(length, x.device())), shape);
  const Complex whole = transform({rows, fill(rows, 0)});
  return reshape(stack({resized(whole.real, bins), resized(whole.imag, bins)}, -1), shape);
}

Tensor irfft(const Tensor& spectrum, std::optional<Index> n) {
  expect(spectrum.rank() >= 2 && spectrum.size(-1) == 2 && n.value_or(2 * (spectrum.size(-2) - 1)) >= 1, "irfft",
         "spectrum[..., bins, 2] and a length of at least 1", {spectrum});
  const Index length = n.value_or(2 * (spectrum.size(-2) - 1));
  const Index bins = (length / 2) + 1;
  // Most bins stand for their mirror images too.
  const Tensor shares =
      shared_table("irfft " + std::to_string(length), {bins, 2}, spectrum.device(), [&](Index k, Index part) {
        return (2 * k % length != 0 ? 2. : part == 0 ? 1. : 0.) / length;
      });
  const Tensor weighted = pad(spectrum, {0, 0, 0, bins - spectrum.size(-2)}) * shares;
  if (length <= longest_real_product) return linear(flatten(weighted, -2), real_matrix(length, spectrum.device()));
  const auto parts = unbind(reshape(weighted, {-1, bins, 2}), 2);
  return reshape(transform({resized(parts[0], length), resized(-parts[1], length)}).real,
                 leading(spectrum, 2, {length}));
}

Tensor stft(const Tensor& x, Index n_fft, const StftOptions& options) {
  const Index hop = options.hop_length.value_or(n_fft / 4);
  expect(n_fft >= 1 && hop >= 1, "stft", "an n_fft and a hop length of at least 1");
  expect(x.rank() >= 1 && x.size(-1) >= (options.center ? (n_fft / 2) + 1 : n_fft), "stft",
         "x[..., samples] with " + std::string(options.center ? "more than half a" : "a whole") + " frame of " +
             std::to_string(n_fft),
         {x});
  const Tensor padded = options.center ? pad(x, {n_fft / 2, n_fft / 2}, {.mode = PadMode::reflect}) : x;
  const Index count = ((padded.size(-1) - n_fft) / hop) + 1;
  const TensorOptions integers{x.device(), DType::i32};
  const Tensor places = (unsqueeze(arange(count, integers), 1) * hop) + arange(n_fft, integers);
  Tensor frames = reshape(index_select(cast(padded, DType::f32), -1, flatten(places)), leading(x, 1, {count, n_fft}));
  if (const Tensor& window = options.window; window.defined()) {
    expect(window.rank() == 1 && window.size() > 0 && window.size() <= n_fft, "stft", "a window of 1 to n_fft values",
           {window});
    const Index spare = n_fft - window.size();
    frames = frames * pad(window, {spare / 2, spare - (spare / 2)});
  }
  return transpose(rfft(frames), -3, -2);
}

Tensor hann_window(Index length, Device device) {
  expect(length >= 0, "hann_window", "a length that is not negative");
  return flatten(shared_table("hann", {1, length}, device, [&](Index /*row*/, Index i) {
    return length == 1 ? 1 : (1 - root_of_unity(i, length, 0)) / 2;
  }));
}

Tensor mel_filters(Index bins, Index mels, double sample_rate, const MelOptions& options) {
  const double f_max = options.f_max.value_or(sample_rate / 2);
  expect(bins >= 2 && mels >= 1 && sample_rate > 0 && options.f_min >= 0 && options.f_min < f_max, "mel_filters",
         "at least two bins and one mel, a positive sample rate, and 0 <= f_min < f_max");
  const double low = to_mel(options.f_min, options.slaney_scale);
  const double step = (to_mel(f_max, options.slaney_scale) - low) / (mels + 1);
  std::vector<float> weights(element_count(Shape{bins, mels}));
  for (Index mel = 0; mel < mels; ++mel) {
    const auto corner = [&](Index i) { return to_hertz(low + (step * (mel + i)), options.slaney_scale); };
    const auto [left, peak, right] = std::array{corner(0), corner(1), corner(2)};
    for (Index bin = 0; bin < bins; ++bin) {
      const double hertz = sample_rate / 2 * bin / (bins - 1);
      const double height = std::max(0., std::min((hertz - left) / (peak - left), (right - hertz) / (right - peak)));
      weights[(bin * mels) + mel] = static_cast<float>(options.slaney_norm ? height * 2 / (right - left) : height);
    }
  }
  return {weights, {bins, mels}, options.device};
}

}  // namespace troupe
