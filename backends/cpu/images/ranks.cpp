// Filters that pick a pixel by its rank. Bytes stay bytes, so a vector holds four times as many.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/images/ranks.cpp"
#include <hwy/foreach_target.h>

#include <bit>

#include "backends/cpu/images/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr hn::ScalableTag<T> tag_of;
template <class T>
constexpr Index lanes_of = hn::MaxLanes(tag_of<T>);
template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

template <class T>
HWY_INLINE void store_up_to(Vector<T> values, T* to, Index count) {
  count >= lanes_of<T> ? hn::StoreU(values, tag_of<T>, to) : hn::StoreN(values, tag_of<T>, to, count);
}

template <bool Largest, class T, class Line>
HWY_INLINE void extreme_of_lines(T* to, Index length, Index lines, const Line& line) {
  for (Index x = 0; x < length; x += 4 * lanes_of<T>) {
    Vector<T> best[4];
    HWY_UNROLL(4)
    for (Index i = 0; i < 4; ++i) best[i] = hn::LoadU(tag_of<T>, line(0) + x + (i * lanes_of<T>));
    for (Index tap = 1; tap < lines; ++tap) {
      const T* const from = line(tap) + x;
      HWY_UNROLL(4)
      for (Index i = 0; i < 4; ++i) {
        const Vector<T> values = hn::LoadU(tag_of<T>, from + (i * lanes_of<T>));
        best[i] = Largest ? hn::Max(values, best[i]) : hn::Min(values, best[i]);
      }
    }
    HWY_UNROLL(4)
    for (Index i = 0; i < 4; ++i) {
      if (const Index place = x + (i * lanes_of<T>); place < length) store_up_to(best[i], to + place, length - place);
    }
  }
}

template <class T, bool Largest>
Kernel extremes_of(const WindowExtreme& body, Index planes, Context& context) {
  const ImageWindow window = body.window;
  const auto filter = [=](const Addresses& at, auto& rows, T* to, Index count, Scratch& scratch) HWY_ATTR {
    T* const columns = scratch.take<T>(line_bytes<T>(window));
    const auto** const lines = scratch.take<const T*>(0);
    const auto* const taps = at.input<WindowTap>(1);
    for (Index y = 0; y < count; ++y, to += window.planes.width) {
      rows.advance();
      if (body.taps == window.area()) {
        extreme_of_lines<Largest>(columns, rows.length(), window.rows, [&](Index row) { return rows[row]; });
        extreme_of_lines<Largest>(to, window.planes.width, window.columns, [=](Index x) { return columns + x; });
      } else {
        for (Index tap = 0; tap < body.taps; ++tap) lines[tap] = rows[taps[tap].row] + taps[tap].column;
        extreme_of_lines<Largest>(to, window.planes.width, body.taps, [=](Index tap) { return lines[tap]; });
      }
    }
  };
  return along_rows<T, T>(window, planes, window.rows, line_bytes<T>(window) + (body.taps * sizeof(T*)), context,
                          filter);
}

/// Calls `order(i, j)` for each step of a network that sorts `count` values: Batcher's merge exchange.
template <class Order>
constexpr void sorting_network(int count, const Order& order) {
  const auto top = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)) / 2);
  for (int p = top; p > 0; p /= 2) {
    for (int q = top, distance = p, side = 0; q >= p; distance = q - p, q /= 2, side = p) {
      for (int i = 0; i + distance < count; ++i) {
        if ((i & p) == side) order(i, i + distance);
      }
    }
  }
}

struct SmallNetwork {
  std::array<std::pair<int, int>, 140> steps{};
  int size = 0;

  constexpr explicit SmallNetwork(int count) {
    sorting_network(count, [this](int i, int j) { steps.at(size++) = {i, j}; });
  }
};

template <class V>
HWY_INLINE void put_in_order(V& low, V& high) {
  const V least = hn::Min(low, high);
  high = hn::Max(low, high);
  low = least;
}

/// Unrolled, the values stay in registers, and the compiler drops the steps that the median does not depend on.
template <int Side, class T>
void small_medians(const WindowRows<T, T>& rows, T* to, Index width) {
  static constexpr SmallNetwork network(Side * Side);
  const T* lines[Side];
  for (int row = 0; row < Side; ++row) lines[row] = rows[row];
  for (Index x = 0; x < width; x += lanes_of<T>) {
    Vector<T> values[Side * Side];
    HWY_UNROLL(25)
    for (int i = 0; i < Side * Side; ++i) values[i] = hn::LoadU(tag_of<T>, lines[i / Side] + x + (i % Side));
    HWY_UNROLL(140)
    for (int i = 0; i < network.size; ++i)
      put_in_order(values[network.steps[i].first], values[network.steps[i].second]);
    store_up_to(values[Side * Side / 2], to + x, width - x);
  }
}

template <class T>
void sorted_medians(const ImageWindow& window, const WindowRows<T, T>& rows, T* to, Vector<T>* values) {
  for (Index x = 0; x < window.planes.width; x += lanes_of<T>) {
    for (int i = 0; i < window.area(); ++i) {
      values[i] = hn::LoadU(tag_of<T>, rows[i / window.columns] + x + (i % window.columns));
    }
    sorting_network(window.area(), [values](int i, int j) HWY_ATTR { put_in_order(values[i], values[j]); });
    store_up_to(values[window.area() / 2], to + x, window.planes.width - x);
  }
}

/// Medians of bytes in the same time for any window. Each column counts its pixels up to each level, and the window's
/// counts move on by a column (Perreault and Hébert, 2007). The median is how many of them are short of a half.
class LevelCounts {
 public:
  static constexpr Index levels = 256;

  LevelCounts(const ImageWindow& window, std::uint8_t* columns, Index length) : window_(window), columns_(columns) {
    std::fill_n(columns_, length * levels, 0);
    std::fill_n(step_ + levels, levels, 1);
  }

  template <bool Add>
  HWY_INLINE void count(Index x, std::uint8_t pixel) {
    constexpr auto tag = tag_of<std::uint8_t>;
    std::uint8_t* const column = columns_ + (x * levels);
    HWY_UNROLL(16)
    for (Index i = 0; i < levels; i += lanes_of<std::uint8_t>) {
      const auto counts = hn::LoadU(tag, column + i);
      const auto step = hn::LoadU(tag, step_ + levels - pixel + i);
      hn::StoreU(Add ? hn::Add(counts, step) : hn::Sub(counts, step), tag, column + i);
    }
  }

  void write_medians(std::uint8_t* to) const {
    constexpr auto tag = tag_of<std::int16_t>;
    constexpr Index vectors = levels / lanes_of<std::int16_t>;
    const auto column = [&](Index x, Index i) HWY_ATTR {
      const hn::Rebind<std::uint8_t, decltype(tag)> narrow;
      return hn::PromoteTo(tag, hn::LoadU(narrow, columns_ + (x * levels) + (i * lanes_of<std::int16_t>)));
    };
    Vector<std::int16_t> surplus[vectors];
    for (Index i = 0; i < vectors; ++i) {
      surplus[i] = hn::Set(tag, static_cast<std::int16_t>(-1 - (window_.area() / 2)));
      for (Index x = 0; x + 1 < window_.columns; ++x) surplus[i] = hn::Add(surplus[i], column(x, i));
    }
    for (Index x = 0, width = window_.planes.width, last = window_.columns - 1; x < width; ++x) {
      auto short_of_half = hn::Zero(tag);
      HWY_UNROLL(16)
      for (Index i = 0; i < vectors; ++i) {
        const auto whole = hn::Add(surplus[i], column(x + last, i));
        short_of_half = hn::Sub(short_of_half, hn::BroadcastSignBit(whole));
        surplus[i] = hn::Sub(whole, column(x, i));
      }
      to[x] = static_cast<std::uint8_t>(hn::ReduceSum(tag, short_of_half));
    }
  }

 private:
  ImageWindow window_;
  std::uint8_t* columns_;
  std::uint8_t step_[2 * levels]{};
};

void counted_medians(const ImageWindow& window, WindowRows<std::uint8_t, std::uint8_t>& rows, std::uint8_t* to,
                     Index count, Scratch& scratch) {
  const Index length = rows.length();
  LevelCounts counts(window, scratch.take<std::uint8_t>(length * LevelCounts::levels), length);
  for (Index y = 0; y < count; ++y, to += window.planes.width) {
    rows.advance();
    for (Index row = y == 0 ? 0 : window.rows - 1; row < window.rows; ++row) {
      for (Index x = 0; x < length; ++x) counts.count<true>(x, rows[row][x]);
    }
    counts.write_medians(to);
    for (Index x = 0; x < length; ++x) counts.count<false>(x, rows[0][x]);
  }
}

template <class T>
Kernel medians_of(const ImageWindow& window, Index planes, Context& context) {
  const bool counted = sizeof(T) == 1 && window.area() > 25;
  const auto filter = [=](const Addresses& /*at*/, auto& rows, T* to, Index count, Scratch& scratch) HWY_ATTR {
    if constexpr (sizeof(T) == 1) {
      if (counted) return counted_medians(window, rows, to, count, scratch);
    }
    for (Index y = 0; y < count; ++y, to += window.planes.width) {
      rows.advance();
      if (window.rows == 3 && window.columns == 3) {
        small_medians<3>(rows, to, window.planes.width);
      } else if (window.rows == 5 && window.columns == 5) {
        small_medians<5>(rows, to, window.planes.width);
      } else {
        sorted_medians(window, rows, to, scratch.take<Vector<T>>(0));
      }
    }
  };
  const Index more =
      counted ? (window.planes.width + window.columns) * LevelCounts::levels : window.area() * sizeof(Vector<T>);
  return along_rows<T, T>(window, planes, window.rows, more, context, filter);
}

}  // namespace

Kernel window_extreme(const WindowExtreme& body, const Grid& grid, Context& context) {
  const auto of_bytes = body.largest ? extremes_of<std::uint8_t, true> : extremes_of<std::uint8_t, false>;
  const auto of_floats = body.largest ? extremes_of<float, true> : extremes_of<float, false>;
  return (body.window.planes.bytes ? of_bytes : of_floats)(body, grid.outer, context);
}

Kernel window_median(const WindowMedian& body, const Grid& grid, Context& context) {
  return (body.window.planes.bytes ? medians_of<std::uint8_t> : medians_of<float>)(body.window, grid.outer, context);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH_BODY(window_extreme, WindowExtreme)
TROUPE_DISPATCH_BODY(window_median, WindowMedian)
}  // namespace troupe::cpu
#endif
