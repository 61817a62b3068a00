#pragma once

// Bodies that make each pixel from the window around it. They are called for each plane, row and column.

#include <cstring>

#include "troupe/ops/detail/bodies/planes.hpp"

namespace troupe::detail {

/// A pixel of a window, from its top left corner. A list of them is an i32[taps, 2].
struct WindowTap {
  std::int32_t row;
  std::int32_t column;
};

struct ImageWindow {
  Planes planes;
  int rows = 1;
  int columns = 1;

  constexpr int area() const { return rows * columns; }
  constexpr Index offset(Index plane, Index y, Index x) const {
    return (plane * planes.size()) + (y * planes.width) + x;
  }
  constexpr int place(Index y, Index x, WindowTap tap) const {
    return planes.place(y + tap.row - (rows / 2), x + tap.column - (columns / 2));
  }
};

/// Planes and f32 weights give the weighted sums.
struct WindowSum {
  enum class Weights : std::uint8_t {
    each,       ///< One for each pixel of the window.
    separable,  ///< One for each row, and then one for each column. A pixel has the product of its two.
    even        ///< Separable, and the same for all rows and for all columns.
  };

  ImageWindow window;
  Weights form;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index plane, Index y, Index x) const {
    const auto* const weights = at.input<float>(1);
    float sum = 0;
    for (int row = 0; row < window.rows; ++row) {
      const float* const across = weights + (form == Weights::each ? row * window.columns : window.rows);
      float of_row = 0;
      for (int column = 0; column < window.columns; ++column) {
        of_row += across[column] * window.planes.read(at.inputs[0], plane, window.place(y, x, {row, column}));
      }
      sum += form == Weights::each ? of_row : weights[row] * of_row;
    }
    window.planes.write(at.outputs[0], window.offset(plane, y, x), sum);
  }
};

/// Planes and a list of taps give the least or the largest of those.
struct WindowExtreme {
  ImageWindow window;
  int taps;
  bool largest;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index plane, Index y, Index x) const {
    float best = 0;
    for (int tap = 0; tap < taps; ++tap) {
      const float value = window.planes.read(at.inputs[0], plane, window.place(y, x, at.input<WindowTap>(1)[tap]));
      if (tap == 0 || (largest ? value > best : value < best)) best = value;
    }
    window.planes.write(at.outputs[0], window.offset(plane, y, x), best);
  }
};

/// Planes give their medians. It bisects the range of the values, so that a window of any size needs no memory.
struct WindowMedian {
  ImageWindow window;

  /// Turns the bits of floats into integers in the same order, and back.
  static constexpr std::int32_t ordered(std::int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index plane, Index y, Index x) const {
    std::int32_t low = INT32_MIN;
    for (std::int32_t high = INT32_MAX; low < high;) {
      const auto middle = static_cast<std::int32_t>((Index{low} + high) >> 1);
      std::int32_t below = low;
      std::int32_t above = high;
      int count = 0;
      for (WindowTap tap{0, 0}; tap.row < window.rows; ++tap.row) {
        for (tap.column = 0; tap.column < window.columns; ++tap.column) {
          const float value = window.planes.read(at.inputs[0], plane, window.place(y, x, tap));
          std::int32_t key = 0;
          memcpy(&key, &value, sizeof key);
          key = ordered(key);
          count += key <= middle ? 1 : 0;
          if (key <= middle && key > below) below = key;
          if (key > middle && key < above) above = key;
        }
      }
      if (count > window.area() / 2) {
        high = below;
      } else {
        low = above;
      }
    }
    low = ordered(low);
    float median = 0;
    memcpy(&median, &low, sizeof median);
    window.planes.write(at.outputs[0], window.offset(plane, y, x), median);
  }
};

/// Planes, a list of taps and a value for each window give the i32 place of the first tap that has it, or -1.
struct WindowSource {
  ImageWindow window;
  int taps;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index plane, Index y, Index x) const {
    const float wanted = at.input<float>(2)[window.offset(plane, y, x)];
    int source = -1;
    for (int tap = 0; tap < taps && source < 0; ++tap) {
      const int place = window.place(y, x, at.input<WindowTap>(1)[tap]);
      if (window.planes.read(at.inputs[0], plane, place) == wanted) source = place;
    }
    at.output<std::int32_t>()[window.offset(plane, y, x)] = source;
  }
};

}  // namespace troupe::detail
