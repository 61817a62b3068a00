// A warp takes a piece of a row in three passes. Points are found and pixels are blended in vectors. Between the two,
// pixels are fetched one by one, which is as fast as a gather on most processors and serves bytes too.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/images/warp.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/images/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// A result's pixel is made from a square of `Side` by `Side` in the source.
template <class Pixel, int Side>
class RowPiece {
 public:
  static constexpr Index longest = sizeof(Pixel) == 1 ? 256 : 128;

  HWY_INLINE void locate(const WarpGeometry& geometry, const float* matrix, Index y, Index first) {
    source_ = geometry.source;
    const Index length = length_ = std::min(longest, geometry.width - first);
    const float shift = Side == 1 ? 0.5F : 0;
    const Floats slopes[2] = {matrix[0], matrix[3]};
    const Floats starts[2] = {(matrix[1] * y) + matrix[2] + shift, (matrix[4] * y) + matrix[5] + shift};
    const Ints width = source_.width;
    const Ints height = source_.height;
    const auto pixel_of = [&](Index axis, Index x, bool may_be_far) HWY_ATTR {
      constexpr float far = WarpGeometry::farthest;
      const Floats exact = multiply_add(slopes[axis], hn::Iota(float_tag, static_cast<float>(first + x)), starts[axis]);
      const Floats point = may_be_far ? select(exact > -far, select(exact < far, exact, far), -far) : exact;
      const Floats whole = hn::Floor(point.raw);
      if (Side > 1) store(point - whole, fractions_[axis] + x);
      return Ints(hn::ConvertInRangeTo(int_tag, whole.raw));
    };
    const auto straddles = [&](Ints column, Ints row) HWY_ATTR {
      return (column < 0) | (row < 0) | (column > width - Side) | (row > height - Side);
    };
    const auto is_inside = [&](Index x) HWY_ATTR {
      return hn::AllFalse(int_tag, straddles(pixel_of(0, x, true), pixel_of(1, x, true)).raw);
    };
    near_ = inside_ = {0, length};
    if (is_inside(0) && is_inside((length - 1) / lanes * lanes)) {
      for (Index x = 0; x < length; x += lanes)
        store((pixel_of(1, x, false) * width) + pixel_of(0, x, false), corners_ + x);
      return;
    }
    inside_ = {};
    if (source_.border == PadMode::constant) near_ = {};
    for (Index x = 0; x < length; x += lanes) {
      const Ints column = pixel_of(0, x, true);
      const Ints row = pixel_of(1, x, true);
      store(column, columns_ + x);
      store(row, rows_ + x);
      store((row * width) + column, corners_ + x);
      inside_.extend(x, length, straddles(column, row));
      if (source_.border != PadMode::constant) continue;
      near_.extend(x, length, (column <= -Side) | (row <= -Side) | (column >= width) | (row >= height));
    }
    if (inside_.end == 0) inside_ = {near_.end, near_.end};
  }

  HWY_INLINE void sample(const Pixel* plane, Pixel* to) {
    if constexpr (sizeof(Pixel) > 1) prefetch_next(plane, to);
    if constexpr (Side == 1) return fetch(plane, to, to);
    Pixel upper[2 * longest];
    Pixel lower[2 * longest];
    fetch(plane, upper, lower);
    for (Index x = 0, length = length_; x < length; x += lanes) {
      const Floats above = between_pairs(upper + (2 * x), load(fractions_[0] + x));
      const Floats below = between_pairs(lower + (2 * x), load(fractions_[0] + x));
      store_pixels(multiply_add(load(fractions_[1] + x), below - above, above), to + x, length - x);
    }
  }

 private:
  /// The points lie on a line, so those within a rectangle are one stretch.
  struct Stretch {
    Index begin = 0;
    Index end = 0;

    /// By a vector of points from `x` on, less those that are left out or lie past `length`.
    HWY_INLINE void extend(Index x, Index length, Mask<std::int32_t> left_out) {
      const auto taken = hn::AndNot(left_out.raw, hn::FirstN(int_tag, length - x));
      if (hn::AllFalse(int_tag, taken)) return;
      if (end == 0) begin = end = x + hn::FindKnownFirstTrue(int_tag, taken);
      end += hn::CountTrue(int_tag, taken);
    }
  };

  static HWY_INLINE Floats between_pairs(const Pixel* pairs, Floats fraction) {
    Floats left;
    Floats right;
    if constexpr (sizeof(Pixel) == 1) {
      const auto bytes =
          hn::LoadU(hn::Repartition<std::uint8_t, hn::Rebind<std::uint16_t, decltype(int_tag)>>(), pairs);
      const auto both = hn::PromoteTo(int_tag, hn::BitCast(hn::Rebind<std::uint16_t, decltype(int_tag)>(), bytes));
      left = to_floats(hn::And(both, Ints(255).raw));
      right = to_floats(hn::ShiftRight<8>(both));
    } else {
      hn::LoadInterleaved2(float_tag, pairs, left.raw, right.raw);
    }
    return multiply_add(fraction, right - left, left);
  }

  /// No processor foresees a slanted line, and large images of floats outgrow the cache.
  HWY_INLINE void prefetch_next(const Pixel* plane, const Pixel* to) const {
    if (inside_.end - inside_.begin < longest) return;
    const Index ahead = corners_[longest - 1] - corners_[0];
    for (Index x = 0; x < longest; x += 8) {
      hwy::Prefetch(plane + std::clamp<Index>(corners_[x] + ahead, 0, source_.size() - 1));
      hwy::Prefetch(to + longest + x);
    }
  }

  /// One row of each square that lies inside. Pairs are faster when eight make one store, and single pixels are not.
  HWY_INLINE void copy_rows(const Pixel* from, Pixel* to) const {
    const Index end = inside_.end;
    Index x = inside_.begin;
    for (; Side > 1 && x + 8 <= end; x += 8) {
      Pixel pairs[Side * 8];
      HWY_UNROLL(8)
      for (Index i = 0; i < 8; ++i) std::memcpy(pairs + (Side * i), from + corners_[x + i], Side * sizeof(Pixel));
      std::memcpy(to + (Side * x), pairs, sizeof pairs);
    }
    HWY_UNROLL(8)
    for (; x < end; ++x) std::memcpy(to + (Side * x), from + corners_[x], Side * sizeof(Pixel));
  }

  /// Each square's two rows.
  HWY_INLINE void fetch(const Pixel* plane, Pixel* upper, Pixel* lower) const {
    const auto outside = static_cast<Pixel>(source_.outside);
    copy_rows(plane, upper);
    if (Side > 1) copy_rows(plane + source_.width, lower);
    if (inside_.end - inside_.begin == length_) return;
    for (const auto [begin, end] : {Stretch{0, near_.begin}, Stretch{near_.end, length_}}) {
      std::fill(upper + (Side * begin), upper + (Side * end), outside);
      if (Side > 1) std::fill(lower + (Side * begin), lower + (Side * end), outside);
    }
    for (const auto [begin, end] : {Stretch{near_.begin, inside_.begin}, Stretch{inside_.end, near_.end}}) {
      for (Index x = begin; x < end; ++x) {
        HWY_UNROLL(4)
        for (int i = 0; i < Side * Side; ++i) {
          const int place = source_.place(rows_[x] + (i / 2), columns_[x] + (i % 2));
          (i < 2 ? upper : lower)[(Side * x) + (i % 2)] = place < 0 ? outside : plane[place];
        }
      }
    }
  }

  Planes source_;
  Index length_ = 0;
  Stretch inside_;  ///< Where a square needs no border.
  Stretch near_;    ///< Where it is not all the border's constant.
  alignas(64) std::int32_t corners_[longest];
  alignas(64) float fractions_[2][longest];
  alignas(64) std::int32_t columns_[longest];
  alignas(64) std::int32_t rows_[longest];
};

/// A turned row crosses many rows of the source. In tiles, the next finds those in the cache.
template <class Pixel, int Side>
Kernel warp_tiles(const WarpGeometry& geometry, const Grid& grid, Context& context) {
  constexpr Index tile_height = 16;
  const Index bands = divide_up(grid.middle, tile_height);
  const auto warp_band = [=](const Addresses& at, Index image, Index top) HWY_ATTR {
    RowPiece<Pixel, Side> pieces[tile_height];
    const Index rows = std::min(tile_height, grid.middle - top);
    for (Index x = 0; x < grid.inner; x += RowPiece<Pixel, Side>::longest) {
      for (Index y = 0; y < rows; ++y) pieces[y].locate(geometry, at.input<float>(1) + (6 * image), top + y, x);
      for (Index plane = image * geometry.channels; plane < (image + 1) * geometry.channels; ++plane) {
        const Pixel* const from = at.input<Pixel>(0) + (plane * geometry.source.size());
        for (Index y = 0; y < rows; ++y) pieces[y].sample(from, at.output<Pixel>(0) + grid.offset(plane, top + y, x));
      }
    }
  };
  return {[=, &context](const Addresses& at) {
    context.parallel(grid.outer * bands, std::min(tile_height, grid.middle) * grid.inner * grid.cost,
                     [&](Index begin, Index end) {
                       for (Index band = begin; band < end; ++band)
                         warp_band(at, band / bands, band % bands * tile_height);
                     });
  }};
}

}  // namespace

Kernel warp(const Warp& body, const Grid& grid, Context& context) {
  const auto of_bytes = body.geometry.nearest ? warp_tiles<std::uint8_t, 1> : warp_tiles<std::uint8_t, 2>;
  const auto of_floats = body.geometry.nearest ? warp_tiles<float, 1> : warp_tiles<float, 2>;
  return (body.geometry.source.bytes ? of_bytes : of_floats)(body.geometry, grid, context);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH_BODY(warp, Warp)
}  // namespace troupe::cpu
#endif
