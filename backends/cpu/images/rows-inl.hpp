// The rows that a moving window covers, with their borders, so that no inner loop has to look for an edge.

#if defined(TROUPE_ROWS_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_ROWS_INCLUDED
#undef TROUPE_ROWS_INCLUDED
#else
#define TROUPE_ROWS_INCLUDED
#endif

#include "backends/cpu/images/kernels.hpp"
#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// Loops take four vectors at a time, and may read that far beyond the end of a line.
constexpr Index line_slack = 4 * lanes * sizeof(float);

/// An odd number of cache lines, so that the same column of several lines does not fall into one set of the cache.
template <class T>
Index line_bytes(const ImageWindow& window) {
  return (divide_up(((window.planes.width + window.columns) * Index{sizeof(T)}) + line_slack, 64) | 1) * 64;
}

/// One thread's share of a kernel's scratch memory, handed out piece by piece.
class Scratch {
 public:
  explicit Scratch(std::byte* memory) : next_(memory) {}

  template <class T>
  T* take(Index bytes) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytes));
  }

 private:
  std::byte* next_;
};

/// Moves down a plane of `Pixel`, and keeps the window's rows as lines of T. A line begins where the first window does.
template <class Pixel, class T>
class WindowRows {
 public:
  static Index bytes(const ImageWindow& window) { return window.rows * (line_bytes<T>(window) + 64); }

  /// The first `advance` brings it to row `y`.
  WindowRows(const ImageWindow& window, const Pixel* plane, Index y, Scratch& scratch)
      : window_(window),
        plane_(plane),
        next_(y - (window.rows / 2)),
        lines_(scratch.take<T*>(window.rows * Index{64})) {
    for (int row = 0; row < window.rows; ++row) lines_[row] = scratch.take<T>(line_bytes<T>(window));
    for (int row = 1; row < window.rows; ++row) fill(lines_[row]);
  }

  void advance() {
    T* const oldest = lines_[0];
    for (int row = 1; row < window_.rows; ++row) lines_[row - 1] = lines_[row];
    fill(lines_[window_.rows - 1] = oldest);
  }

  T* operator[](Index row) const { return lines_[row]; }

  /// Of a line.
  Index length() const { return window_.planes.width + window_.columns - 1; }

 private:
  void fill(T* line) {
    const Planes planes = window_.planes;
    const auto outside = static_cast<T>(planes.outside);
    const Index row = source_of(next_++, planes.height, planes.border);
    if (row < 0) return std::fill(line, line + length(), outside);
    const Pixel* const from = plane_ + (row * planes.width);
    T* const to = line + (window_.columns / 2);
    if constexpr (std::is_same_v<Pixel, T>) {
      std::memcpy(to, from, planes.width * sizeof(T));
    } else {
      Index x = 0;
      for (; x + lanes <= planes.width; x += lanes) store(to_floats(load(from + x)), to + x);
      for (; x < planes.width; ++x) to[x] = from[x];
    }
    const auto extend = [&](Index x) HWY_ATTR {
      const Index source = source_of(x, planes.width, planes.border);
      to[x] = source < 0 ? outside : static_cast<T>(from[source]);
    };
    for (Index x = line - to; x < 0; ++x) extend(x);
    for (Index x = planes.width; x < line - to + length(); ++x) extend(x);
  }

  ImageWindow window_;
  const Pixel* plane_;
  Index next_;
  T** lines_;
};

/// A kernel that calls `filter(at, rows, to, count, scratch)` to make `count` rows of a plane, with `more` bytes of
/// scratch memory. The first of them is a multiple of `strip`, however many threads there are.
template <class Pixel, class T, class Filter>
Kernel along_rows(const ImageWindow& window, Index planes, Index strip, Index more, Context& context,
                  const Filter& filter) {
  const Index bytes = divide_up(WindowRows<Pixel, T>::bytes(window) + more, 64) * 64;
  const Index strips = divide_up(window.planes.height, strip);
  const auto run = [=, &context](const Addresses& at) HWY_ATTR {
    context.parallel(planes * strips, strip * window.planes.width, [&](Index begin, Index end) HWY_ATTR {
      for (Index plane = begin / strips; plane * strips < end; ++plane) {
        const Index first = std::max<Index>(begin - (plane * strips), 0) * strip;
        const Index last = std::min<Index>((end - (plane * strips)) * strip, window.planes.height);
        Scratch scratch(static_cast<std::byte*>(at.scratch) + (Context::share() * bytes));
        WindowRows<Pixel, T> rows(window, at.input<Pixel>(0) + window.offset(plane, 0, 0), first, scratch);
        filter(at, rows, at.output<Pixel>(0) + window.offset(plane, first, 0), last - first, scratch);
      }
    });
  };
  return {run, static_cast<std::size_t>(context.threads() * bytes)};
}

/// Bytes are rounded, and kept within their range.
HWY_INLINE void store_pixels(Floats values, float* to, Index count) { store(values, to, count); }
HWY_INLINE void store_pixels(Floats values, std::uint8_t* to, Index count) {
  store(Ints(hn::NearestInt(values.raw)), to, count);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
