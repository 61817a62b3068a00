// Sums down the columns of a matrix, in an order that does not depend on the number of threads.

#if defined(TROUPE_COLUMN_SUMS_INCLUDED) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_COLUMN_SUMS_INCLUDED
#undef TROUPE_COLUMN_SUMS_INCLUDED
#else
#define TROUPE_COLUMN_SUMS_INCLUDED
#endif

#include <array>

#include "backends/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// K sums for each column of each of `matrices` matrices, which lie one after another. Each chunk of rows leaves its
/// partial sums in the scratch memory.
template <std::size_t K>
class ColumnSums {
 public:
  ColumnSums(Index matrices, Index rows, Index columns)
      : matrices_(matrices),
        rows_(rows),
        columns_(columns),
        chunks_(std::clamp<Index>(rows / rows_at_once, 1, std::max<Index>(1, 64 / matrices))) {}

  std::size_t scratch_bytes() const { return matrices_ * chunks_ * K * columns_ * sizeof(float); }

  /// `terms(row, column, count)` gives the K terms of up to `count` columns; rows are counted across the matrices.
  template <class Terms>
  void add(const Context& context, void* scratch, const Terms& terms) const {
    context.parallel(matrices_ * chunks_, rows_ / chunks_ * columns_, [&](Index begin, Index end) HWY_ATTR {
      for (Index task = begin; task < end; ++task) {
        float* const partial = static_cast<float*>(scratch) + (task * K * columns_);
        std::fill_n(partial, K * columns_, 0.F);
        const Index base = task / chunks_ * rows_;
        const Index chunk = task % chunks_;
        const Index last = base + (rows_ * (chunk + 1) / chunks_);
        for (Index row = base + (rows_ * chunk / chunks_); row < last; row += rows_at_once) {
          add_rows(row, std::min(row + rows_at_once, last), partial, terms);
        }
      }
    });
  }

  double total(const void* scratch, Index matrix, Index k, Index column) const {
    const float* const partial =
        static_cast<const float*>(scratch) + (((matrix * chunks_ * K) + k) * columns_) + column;
    double sum = 0;
    for (Index chunk = 0; chunk < chunks_; ++chunk) sum += partial[chunk * K * columns_];
    return sum;
  }

 private:
  static constexpr Index rows_at_once = 16;

  template <class Terms>
  HWY_INLINE void add_rows(Index begin, Index end, float* partial, Terms terms) const {
    for (Index column = 0, columns = columns_; column < columns; column += lanes) {
      const Index count = columns - column;
      std::array<Floats, K> sums{};
      for (Index row = begin; row < end; ++row) {
        const std::array<Floats, K> more = terms(row, column, count);
        HWY_UNROLL(4)
        for (std::size_t k = 0; k < K; ++k) sums[k] = sums[k] + more[k];
      }
      HWY_UNROLL(4)
      for (std::size_t k = 0; k < K; ++k) {
        float* const to = partial + (k * columns) + column;
        store(load(to, count) + sums[k], to, count);
      }
    }
  }

  Index matrices_;
  Index rows_;
  Index columns_;
  Index chunks_;
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
