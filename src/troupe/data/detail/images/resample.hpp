#pragma once

// Antialiased resizing as Pillow and torchvision do it: one direction after the other, with bytes between the two.

#include <array>

#include "troupe/data/detail/images/picture.hpp"
#include "troupe/data/images.hpp"

namespace troupe::detail {

struct Filter {
  std::string_view name;
  data::Interpolation interpolation;
  double reach;  ///< The distance from which the weight is 0.
  double (*weight)(double distance);
};

extern const std::array<Filter, 2> filters;

inline const Filter& filter_of(data::Interpolation interpolation) {
  return filters.at(static_cast<std::size_t>(interpolation));
}

/// Along one direction: `length` pixels from `begin` are scaled to `scaled`, of which `kept` from `skipped` are wanted.
struct Scaling {
  int begin = 0;
  int length = 0;
  std::int64_t scaled = 0;
  std::int64_t skipped = 0;
  int kept = 0;
  bool mirrored = false;  ///< Whether the result is wanted last pixel first.
};

/// Which pixels make up each pixel of a result, and with what weights.
class Taps {
 public:
  /// The source has `extent` pixels, which are stored last first if `reversed`.
  void plan(const Scaling& scaling, const Filter& filter, int extent, bool reversed);

  /// The stored pixels that have a weight. The passes below take just these.
  int begin() const { return begin_; }
  int length() const { return length_; }

  Pixels resize_rows(Pixels from, Canvas& canvas) const;
  Pixels resize_columns(Pixels from, Canvas& canvas) const;

  /// For values that bytes cannot hold. Each of the rows, which begin `stride` apart, becomes a column of the result.
  std::vector<float> resize_and_transpose(const float* from, std::ptrdiff_t stride, int rows) const;

 private:
  int begin_ = 0;
  int length_ = 0;
  int count_ = 0;                      ///< Taps that may have a weight, for each pixel of the result.
  int stride_ = 0;                     ///< That many, rounded up to fours.
  std::vector<int> firsts_;            ///< From `begin_`.
  std::vector<std::int16_t> weights_;  ///< In fixed point.
  std::vector<double> running_sums_;
};

}  // namespace troupe::detail
