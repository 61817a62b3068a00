#pragma once

// Writes a kernel for each chain of elementwise terms, on its own or behind a product. Sizes and strides are the
// arguments of the first kind, so one kernel serves all small shapes of the same rank and pattern.

#include <algorithm>
#include <numeric>

#include "backends/cuda/nvrtc/arguments.hpp"
#include "backends/cuda/source.hpp"
#include "troupe/graph/detail/backend.hpp"
#include "troupe/ops/detail/elementwise.hpp"

namespace troupe::cuda {

using namespace detail;

/// How the operands are walked: each thread takes `width` neighbours along the last dimension.
struct Walk {
  static constexpr int threads = 256;  ///< In a block.

  std::vector<View> views;  ///< Inputs, then outputs.
  int width = 1;

  Walk(std::vector<View> views, int width) : views(std::move(views)), width(width) {}

  explicit Walk(const Operands& operands) : views(operands.inputs) {
    views.insert(views.end(), operands.outputs.begin(), operands.outputs.end());
    coalesce(views);
    const bool narrow = std::ranges::any_of(
        views, [](const View& view) { return size_of(view.dtype) < 4 && view.strides.back() == 1; });
    width = static_cast<int>(std::gcd(shape().back(), std::int64_t{narrow ? 8 : 4}));
  }

  const Shape& shape() const { return views.front().shape; }
  int rank() const { return views.front().rank(); }
  std::int64_t packs() const { return views.front().size() / width; }

  /// Whether a thread's elements can be moved as one vector.
  bool packed(const View& view) const {
    return view.strides.back() == 1 && view.offset % width == 0 &&
           std::all_of(view.strides.begin(), view.strides.end() - 1,
                       [&](std::int64_t stride) { return stride % width == 0; });
  }

  /// The kernel's one argument: the operands' addresses, left open here, then `packs`, the sizes, and the strides.
  std::vector<std::uint64_t> words() const {
    std::vector<std::uint64_t> all(views.size());
    all.push_back(packs());
    all.insert(all.end(), shape().begin(), shape().end());
    all.back() /= width;
    for (const View& view : views) all.insert(all.end(), view.strides.begin(), view.strides.end());
    return all;
  }
};

/// For `starts_early`, see `Context::launch_early`. If it is `reproducible`, a result's bytes do not depend on the
/// other terms. Else those decide which products are contracted with a sum, and whether functions are approximated.
Source write_kernel(const Elementwise& op, const Walk& walk, bool starts_early, bool reproducible);

/// The `Settings` of nvrtc/product.cuh.
struct ProductSettings {
  hopper::Factors first = hopper::Factors::bf16_k_major;
  hopper::Factors second = hopper::Factors::none;
  int second_slices = 0;
  int parts = 1;
};

/// A chain whose first inputs are the parts of a product. All its operands are matrices, walked in packs of 8.
struct TileChain {
  Elementwise op;
  Walk walk;
  std::vector<bool> measured;  ///< For each result, whether its largest magnitude is wanted,
  bool sums_columns = false;   ///< or else the sum of each of its columns.
};

/// Kernels of nvrtc/product.cuh, with the finisher of chain.cuh or of exponentials.cuh.
Source write_chained_product(const ProductSettings& settings, const TileChain& chain);
Source write_exponentials(const ProductSettings& settings);

}  // namespace troupe::cuda
