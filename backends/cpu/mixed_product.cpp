// f32 times a matrix that is kept in bf16, which never exists whole in f32. With a few rows, as when a model generates,
// a product takes as long as reading the matrix, so that is widened in registers. With many it is widened a block at a
// time, into a core's cache.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/mixed_product.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include <numeric>

#include "backends/cpu/mixed_product.hpp"
#include "backends/cpu/small_product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Both have contiguous lines: the rows of a, and the columns of b.
struct Factors {
  const float* a;
  Index a_stride;
  const BFloat16* b;
  Index b_stride;
  Index length;
};

constexpr int columns_at_once = 4;

/// The sums of `Rows` rows with some columns. Each is added in one order, whatever the size of the tile.
template <int Rows, class Finish>
HWY_INLINE void mixed_tile(const Factors& factors, Index row, Index column, const Finish& finish) {
  const float* const a = factors.a + (row * factors.a_stride);
  const BFloat16* const b = factors.b + (column * factors.b_stride);
  Floats sums[Rows][columns_at_once];
  for (auto& line : sums) {
    for (Floats& sum : line) sum = 0;
  }
  for (Index i = 0; i < factors.length; i += lanes) {
    HWY_UNROLL(4)
    for (int c = 0; c < columns_at_once; ++c) {
      hwy::Prefetch(b + ((c + (2 * columns_at_once)) * factors.b_stride) + i);
      const Floats weights = load(b + (c * factors.b_stride) + i);
      HWY_UNROLL(4)
      for (int r = 0; r < Rows; ++r)
        sums[r][c] = multiply_add(load(a + (r * factors.a_stride) + i), weights, sums[r][c]);
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int c = 0; c < columns_at_once; ++c) finish(row + r, column + c, sum_of(sums[r][c]));
  }
}

Kernel with_few_rows(const Matmul& op, const Operands& operands, Context& context) {
  const View& a = operands.inputs[0];
  const View& b = operands.inputs[1];
  const Index rows = a.shape[0];
  const Index length = a.shape[1];
  const Index columns = b.shape[1];
  const auto run = [=, &context, stride = operands.outputs[0].strides[0]](const Addresses& at) HWY_ATTR {
    const Factors factors{at.input<float>(0), a.strides[0], at.input<BFloat16>(1), b.strides[1], length};
    const float* const bias = op.bias ? at.input<float>(2) : nullptr;
    const float* const addend = op.addend ? at.input<float>(at.inputs.size() - 1) : nullptr;
    const auto finish = [&](Index row, Index column, float sum) {
      if (bias != nullptr) sum += bias[column];
      at.output<float>(0)[(row * stride) + column] = addend != nullptr ? sum + addend[(row * columns) + column] : sum;
    };
    context.parallel(columns / columns_at_once, columns_at_once * length, [&](Index begin, Index end) HWY_ATTR {
      for (Index column = begin * columns_at_once; column < end * columns_at_once; column += columns_at_once) {
        Index row = 0;
        for (; row + 2 <= rows; row += 2) mixed_tile<2>(factors, row, column, finish);
        if (row < rows) mixed_tile<1>(factors, row, column, finish);
      }
    });
  };
  return {run};
}

/// A block of b is `depth` by up to `breadth`, which fits the second cache. It is cut into panels as broad as a tile of
/// `SmallProduct`, and each six rows of a stay in the first cache while they meet them all.
class Blocks {
 public:
  static constexpr Index panel = lanes < 16 ? 2 * lanes : 4 * lanes;
  static constexpr Index depth = 288;
  static constexpr Index breadth = 256;
  static constexpr Index floats_per_thread = depth * (breadth + std::max<Index>(panel, 6));

  Blocks(const Matmul& op, const Operands& operands, int threads)
      : op_(op), a_(operands.inputs[0]), b_(operands.inputs[1]), c_(operands.outputs[0]) {
    panels_ = divide_up(b_.shape[1], panel);
    across_ = divide_up(panels_, breadth / panel);
    // As many tasks for each thread. Cutting the rows widens b more than once, so that comes last.
    if (const Index even = divide_up(across_, threads) * threads; 2 * even <= panels_) across_ = even;
    down_ = std::min(threads / std::gcd<Index>(across_, threads), divide_up(a_.shape[0], 48));
  }

  Index tasks() const { return across_ * down_; }

  void run(Index task, const Addresses& at) const {
    const auto share = [](Index all, Index part, Index parts) {
      return Range{all * part / parts, all * (part + 1) / parts};
    };
    const Range rows = share(a_.shape[0], task % down_, down_);
    const Range panels = share(panels_, task / down_, across_);
    const Range columns{panels.begin * panel, std::min(panels.end * panel, b_.shape[1])};
    float* const block = static_cast<float*>(at.scratch) + (Context::share() * floats_per_thread);
    const Matrix c{at.output<float>(0), c_.strides[0]};
    const bool has_start = start(rows, columns, c, at);
    const Index steps = divide_up(b_.shape[0], depth);
    for (Index step = 0; step < steps; ++step) {
      const Range sixteens = share(b_.shape[0] / Matmul::mixed_multiple, step, steps);
      const Range inner{sixteens.begin * Matmul::mixed_multiple, sixteens.end * Matmul::mixed_multiple};
      widen(at.input<BFloat16>(1), inner, columns, block);
      for (Index row = rows.begin; row < rows.end; row += 6) {
        // In place, rows that are a multiple of a page apart would push each other out of the cache.
        const Matrix a{block + (depth * breadth), depth};
        for (Index r = row; r < std::min(row + 6, rows.end); ++r) {
          const float* const from = at.input<float>(0) + (r * a_.strides[0]) + inner.begin;
          for (Index i = 0; i < inner.size(); i += lanes) {
            store(load(from + i), a[r - row] + i);
            if (i % 16 == 0) hwy::Prefetch(from + (6 * a_.strides[0]) + i);
          }
        }
        for (Index column = columns.begin; column < columns.end; column += panel) {
          for (Index r = row; r < row + 6; ++r) hwy::Prefetch(c[r] + column);
          SmallProduct{.a = a,
                       .b = {block + ((column - columns.begin) * depth), panel},
                       .c = {c[row] + column, c.stride},
                       .add = has_start || step > 0}(std::min<Index>(6, rows.end - row),
                                                     std::min(panel, columns.end - column), inner.size());
        }
      }
    }
  }

 private:
  /// Puts any bias and addend where the product is added to them.
  bool start(Range rows, Range columns, Matrix c, const Addresses& at) const {
    const float* const addend = op_.addend ? at.input<float>(at.inputs.size() - 1) : nullptr;
    for (Index row = rows.begin; row < rows.end && (op_.bias || (op_.addend && addend != c.first)); ++row) {
      for (Index i = columns.begin; i < columns.end; i += lanes) {
        const Floats bias = op_.bias ? load(at.input<float>(2) + i) : 0;
        store(op_.addend ? bias + load(addend + (row * b_.shape[1]) + i) : bias, c[row] + i);
      }
    }
    return op_.bias || op_.addend;
  }

  void widen(const BFloat16* b, Range inner, Range columns, float* block) const {
    const bool by_rows = b_.strides[1] == 1;
    const Matrix turned{block + (depth * breadth), depth};
    for (Index column = columns.begin; column < columns.end; column += panel) {
      const Index width = std::min(panel, columns.end - column);
      const Matrix to{block + ((column - columns.begin) * depth), panel};
      const BFloat16* const from = b + (inner.begin * b_.strides[0]) + (column * b_.strides[1]);
      for (Index line = 0; line < (by_rows ? inner.size() : width); ++line) {
        const BFloat16* const values = from + (line * b_.strides[by_rows ? 0 : 1]);
        for (Index i = 0; i < (by_rows ? width : inner.size()); i += lanes)
          store(load(values + i), (by_rows ? to : turned)[line] + i);
      }
      if (!by_rows) transpose(turned, width, inner.size(), to);
    }
  }

  Matmul op_;
  View a_, b_, c_;
  Index panels_, across_, down_;
};

}  // namespace

Kernel mixed_product(const Matmul& op, const Operands& operands, Context& context) {
  if (operands.inputs[0].shape[0] <= 8 && operands.inputs[1].strides[0] == 1)
    return with_few_rows(op, operands, context);
  const Blocks blocks(op, operands, context.threads());
  const auto run = [=, &context, cost = operands.inputs[0].size()](const Addresses& at) HWY_ATTR {
    context.parallel(blocks.tasks(), cost, [&](Index begin, Index end) HWY_ATTR {
      for (Index task = begin; task < end; ++task) blocks.run(task, at);
    });
  };
  return {run, context.threads() * Blocks::floats_per_thread * sizeof(float)};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
TROUPE_DISPATCH(mixed_product, Matmul)
}  // namespace troupe::cpu
#endif
