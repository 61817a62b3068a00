// Products of matrices that lie in a core's cache, on the calling thread. A library's would first copy both operands,
// which at these sizes takes as long as multiplying them.

#if defined(TROUPE_SMALL_PRODUCT_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_SMALL_PRODUCT_INCLUDED
#undef TROUPE_SMALL_PRODUCT_INCLUDED
#else
#define TROUPE_SMALL_PRODUCT_INCLUDED
#endif

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// Rows that are `stride` apart, each with room for whole vectors.
struct Matrix {
  float* first;
  Index stride;

  float* operator[](Index row) const { return first + (row * stride); }
};

/// c = scale * a * b, or with `add` that plus c. If `transposed`, the transpose of `a` takes its place.
struct SmallProduct {
  Matrix a;
  bool transposed = false;
  Matrix b;
  Matrix c;
  float scale = 1;
  bool add = false;
  const float* bias = nullptr;  ///< Unless null, a row of whole vectors that each sum begins with.

  /// For c[m, n] and b[k, n].
  void operator()(Index m, Index n, Index k) const {
    constexpr int widest = lanes < 16 ? 2 : 4;  // With six rows, its sums fill three quarters of the registers.
    Index column = 0;
    for (; column + ((widest - 1) * lanes) < n; column += widest * lanes) strip<widest>(m, column, k);
    for (; column + lanes < n; column += 2 * lanes) strip<2>(m, column, k);
    if (column < n) strip<1>(m, column, k);
  }

 private:
  template <int Vectors>
  void strip(Index m, Index column, Index k) const {
    Index row = 0;
    for (; row + 6 <= m; row += 6) tile<6, Vectors>(row, column, k);
    for (; row + 2 <= m; row += 2) tile<2, Vectors>(row, column, k);
    if (row < m) tile<1, Vectors>(row, column, k);
  }

  template <int Rows, int Vectors>
  HWY_INLINE void tile(Index row, Index column, Index k) const {
    const Index down = transposed ? 1 : a.stride;
    const Index across = transposed ? a.stride : 1;
    Floats sums[Rows * Vectors];
    HWY_UNROLL(24)
    for (Index i = 0; i < Index{Rows} * Vectors; ++i)
      sums[i] = bias != nullptr ? load(bias + column + (i % Vectors * lanes)) : 0;
    const float* left = a.first + (row * down);
    const float* right = b.first + column;
    for (Index step = 0; step < k; ++step, left += across, right += b.stride) {
      HWY_UNROLL(24)
      for (Index i = 0; i < Index{Rows} * Vectors; ++i)
        sums[i] = multiply_add(left[i / Vectors * down], load(right + (i % Vectors * lanes)), sums[i]);
    }
    const SmallProduct local = *this;  // Stores cannot alias a copy.
    HWY_UNROLL(24)
    for (Index i = 0; i < Index{Rows} * Vectors; ++i) {
      float* const to = local.c[row + (i / Vectors)] + column + (i % Vectors * lanes);
      store(local.add ? multiply_add(sums[i], local.scale, load(to)) : sums[i] * local.scale, to);
    }
  }
};

/// Both matrices have room for whole squares of `lanes` rows and columns.
inline void transpose(Matrix from, Index rows, Index columns, Matrix to) {
  for (Index row = 0; row < rows; row += lanes) {
    for (Index column = 0; column < columns; column += lanes) {
      std::array<Floats, lanes> square;
      HWY_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) square[i] = load(from[row + i] + column);
#if HWY_TARGET != HWY_SCALAR
      // Each perfect shuffle moves one bit of an element's row into its column, and one back.
      HWY_UNROLL(4)
      for (Index bit = 1; bit < lanes; bit *= 2) {
        const auto before = square;
        HWY_UNROLL(8)
        for (Index i = 0; i < lanes / 2; ++i) {
          square[2 * i] = hn::InterleaveWholeLower(float_tag, before[i].raw, before[i + (lanes / 2)].raw);
          square[(2 * i) + 1] = hn::InterleaveWholeUpper(float_tag, before[i].raw, before[i + (lanes / 2)].raw);
        }
      }
#endif
      HWY_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) store(square[i], to[column + i] + row);
    }
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
