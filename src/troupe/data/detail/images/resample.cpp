#include "troupe/data/detail/images/resample.hpp"

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace troupe::detail {
namespace {

// The baseline's 128 bits leave resizing a small part of decoding, and whole numbers give the same bytes on any CPU.
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::Full128<std::uint8_t> byte_tag;
constexpr hn::Full128<std::int16_t> short_tag;
constexpr hn::Full128<std::int32_t> int_tag;
using Bytes = hn::Vec128<std::uint8_t>;
using Shorts = hn::Vec128<std::int16_t>;
using Sums = hn::Vec128<std::int32_t>;  ///< The channels of one pixel.

constexpr int fraction_bits = 14;

constexpr int round_to_fours(int number) { return (number + 3) / 4 * 4; }

double triangle(double distance) { return std::max(0.0, 1 - distance); }

/// Keys' cubic with a = -1/2.
double cubic(double distance) {
  if (distance < 1) return (((1.5 * distance) - 2.5) * distance * distance) + 1;
  return distance < 2 ? (((((-0.5 * distance) + 2.5) * distance) - 4) * distance) + 2 : 0;
}

HWY_INLINE Sums one_half() { return hn::Set(int_tag, 1 << (fraction_bits - 1)); }

HWY_INLINE Shorts pair_of_weights(const std::int16_t* weights) {
  std::int32_t pair = 0;
  std::memcpy(&pair, weights, sizeof pair);
  return hn::BitCast(short_tag, hn::Set(int_tag, pair));
}

/// Each half of `pairs` holds two pixels with their bytes interleaved.
HWY_INLINE Sums weigh_lower(Bytes pairs, Shorts weights) {
  return hn::WidenMulPairwiseAdd(
      int_tag, hn::BitCast(short_tag, hn::InterleaveLower(byte_tag, pairs, hn::Zero(byte_tag))), weights);
}

HWY_INLINE Sums weigh_upper(Bytes pairs, Shorts weights) {
  return hn::WidenMulPairwiseAdd(
      int_tag, hn::BitCast(short_tag, hn::InterleaveUpper(byte_tag, pairs, hn::Zero(byte_tag))), weights);
}

HWY_INLINE void store_four(Sums a, Sums b, Sums c, Sums d, std::uint8_t* to) {
  const auto whole = [](Sums left, Sums right) {
    return hn::OrderedDemote2To(short_tag, hn::ShiftRight<fraction_bits>(left), hn::ShiftRight<fraction_bits>(right));
  };
  hn::StoreU(hn::OrderedDemote2To(byte_tag, whole(a, b), whole(c, d)), byte_tag, to);
}

HWY_INLINE Sums weigh_four(const std::uint8_t* pixels, const std::int16_t* weights) {
  const Sums four = hn::BitCast(int_tag, hn::LoadU(byte_tag, pixels));
  const Bytes pairs = hn::InterleaveLower(byte_tag, hn::BitCast(byte_tag, hn::ConcatEven(int_tag, four, four)),
                                          hn::BitCast(byte_tag, hn::ConcatOdd(int_tag, four, four)));
  return weigh_lower(pairs, pair_of_weights(weights)) + weigh_upper(pairs, pair_of_weights(weights + 2));
}

}  // namespace

const std::array<Filter, 2> filters = {
    {{"bilinear", data::Interpolation::bilinear, 1, triangle}, {"bicubic", data::Interpolation::bicubic, 2, cubic}}};

void Taps::plan(const Scaling& scaling, const Filter& filter, int extent, bool reversed) {
  const double step = scaling.length / static_cast<double>(scaling.scaled);
  const double blur = std::max(step, 1.0);
  const double reach = filter.reach * blur;
  const auto centre_of = [&](int pixel) { return (static_cast<double>(scaling.skipped + pixel) + 0.5) * step; };
  const auto edge = [&](double place) { return std::clamp(static_cast<int>(std::lround(place)), 0, scaling.length); };
  const int low = edge(centre_of(0) - reach);
  const int high = edge(centre_of(scaling.kept - 1) + reach);
  begin_ = reversed ? extent - scaling.begin - high : scaling.begin + low;
  length_ = high - low;
  count_ = std::min(static_cast<int>(std::ceil(2 * reach)), length_);
  stride_ = round_to_fours(count_);
  firsts_.resize(scaling.kept);
  weights_.assign(static_cast<std::size_t>(scaling.kept) * stride_, 0);
  running_sums_.resize(count_);
  for (int pixel = 0; pixel < scaling.kept; ++pixel) {
    const double centre = centre_of(pixel);
    const int first = std::min(edge(centre - reach), high - count_);
    double total = 0;
    for (int tap = 0; tap < count_; ++tap) {
      total += filter.weight(std::abs(first + tap + 0.5 - centre) / blur);
      running_sums_[tap] = total;
    }
    const std::size_t place = scaling.mirrored ? scaling.kept - 1 - pixel : pixel;
    firsts_[place] = reversed ? high - count_ - first : first - low;
    // Rounding the running sum, not each weight, keeps a plain colour as it is however many taps there are.
    for (int tap = 0, before = 0; tap < count_; ++tap) {
      const auto so_far = static_cast<int>(std::lrint(running_sums_[tap] / total * (1 << fraction_bits)));
      weights_[(place * stride_) + (reversed ? count_ - 1 - tap : tap)] = static_cast<std::int16_t>(so_far - before);
      before = so_far;
    }
  }
}

Pixels Taps::resize_rows(Pixels from, Canvas& canvas) const {
  const auto width = static_cast<int>(firsts_.size());
  const Pixels to = canvas.pixels(round_to_fours(width), from.height);
  const std::ptrdiff_t stride = stride_;
  const int* const firsts = firsts_.data();
  const std::int16_t* const weights = weights_.data();
  for (int y = 0; y < from.height; ++y) {
    const auto sum = [&, row = from.row(y)](int x) {
      x = std::min(x, width - 1);
      Sums total = one_half();
      for (std::ptrdiff_t tap = 0; tap < stride; tap += 4) {
        total += weigh_four(row + ((firsts[x] + tap) * Pixels::bytes), weights + (x * stride) + tap);
      }
      return total;
    };
    for (int x = 0; x < width; x += 4)
      store_four(sum(x), sum(x + 1), sum(x + 2), sum(x + 3), to.row(y) + (x * Pixels::bytes));
  }
  return to.part({0, 0, width, from.height});
}

Pixels Taps::resize_columns(Pixels from, Canvas& canvas) const {
  const auto height = static_cast<int>(firsts_.size());
  const Pixels to = canvas.pixels(round_to_fours(from.width), height);
  const int count = count_;
  for (int y = 0; y < height; ++y) {
    const std::uint8_t* const top = from.row(firsts_[y]);
    const std::int16_t* const weights = weights_.data() + (std::ptrdiff_t{y} * stride_);
    for (std::ptrdiff_t offset = 0; offset < to.stride; offset += 4 * Pixels::bytes) {
      std::array<Sums, 4> sums = {one_half(), one_half(), one_half(), one_half()};
      for (int tap = 0; tap < count; tap += 2) {
        const Bytes upper = hn::LoadU(byte_tag, top + (tap * from.stride) + offset);
        const Bytes lower = hn::LoadU(byte_tag, top + (std::min(tap + 1, count - 1) * from.stride) + offset);
        const Bytes left = hn::InterleaveLower(byte_tag, upper, lower);
        const Bytes right = hn::InterleaveUpper(byte_tag, upper, lower);
        const Shorts pair = pair_of_weights(weights + tap);
        sums[0] += weigh_lower(left, pair);
        sums[1] += weigh_upper(left, pair);
        sums[2] += weigh_lower(right, pair);
        sums[3] += weigh_upper(right, pair);
      }
      store_four(sums[0], sums[1], sums[2], sums[3], to.row(y) + offset);
    }
  }
  return to.part({0, 0, from.width, height});
}

std::vector<float> Taps::resize_and_transpose(const float* from, std::ptrdiff_t stride, int rows) const {
  std::vector<float> to(firsts_.size() * rows);
  for (int y = 0; y < rows; ++y) {
    for (std::size_t x = 0; x < firsts_.size(); ++x) {
      const float* const values = from + (y * stride) + firsts_[x];
      float sum = 0;
      for (int tap = 0; tap < count_; ++tap) sum += values[tap] * weights_[(x * stride_) + tap];
      to[(x * rows) + y] = sum / (1 << fraction_bits);
    }
  }
  return to;
}

}  // namespace troupe::detail
