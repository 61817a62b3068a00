#pragma once

// Connected components, as a forest of pixels that all threads unite at once. A pixel's parent never comes after it,
// so a tree's root is its first pixel whatever the order of the calls. A search shortens the path that it walks, so a
// long and winding component costs no more than a round one.

#include <atomic>

#include "troupe/ops/detail/indexed.hpp"

namespace troupe::detail {

/// The i32 parents of one image's pixels, which are -1 for the background.
class PixelForest {
 public:
  TROUPE_PORTABLE explicit PixelForest(std::int32_t* parents) : parents_(parents) {}

  TROUPE_PORTABLE bool has(int pixel) const { return parent_of(pixel) >= 0; }

  /// It changes only pixels that are no roots, and only to an earlier pixel of their tree, so any races are harmless.
  TROUPE_PORTABLE int root_of(int pixel) const {
    for (int parent = parent_of(pixel); parent != pixel;) {
      const int next = parent_of(parent);
      if (next != parent) set_parent(pixel, next);
      pixel = parent;
      parent = next;
    }
    return pixel;
  }

  TROUPE_PORTABLE void unite(int a, int b) const {
    for (;;) {
      a = root_of(a);
      b = root_of(b);
      if (a == b || (a > b ? attach_root(a, b) : attach_root(b, a))) return;
    }
  }

 private:
#ifdef __CUDA_ARCH__
  __device__ int parent_of(int pixel) const { return static_cast<volatile std::int32_t*>(parents_)[pixel]; }
  __device__ void set_parent(int pixel, int parent) const {
    static_cast<volatile std::int32_t*>(parents_)[pixel] = parent;
  }
  __device__ bool attach_root(int root, int parent) const { return atomicCAS(parents_ + root, root, parent) == root; }
#else
  int parent_of(int pixel) const { return std::atomic_ref(parents_[pixel]).load(std::memory_order_relaxed); }
  void set_parent(int pixel, int parent) const {
    std::atomic_ref(parents_[pixel]).store(parent, std::memory_order_relaxed);
  }
  /// False if another thread has attached it first.
  bool attach_root(int root, int parent) const {
    return std::atomic_ref(parents_[root]).compare_exchange_strong(root, parent);
  }
#endif

  std::int32_t* parents_;
};

/// For each pixel: masks of bytes give a forest with a tree for each run within a row.
struct LinkRuns {
  Grid images;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index y, Index x) const {
    constexpr Index longest_walk = 32;
    const std::uint8_t* const row = at.input<std::uint8_t>(0) + images.offset(image, y, 0);
    Index parent = x;
    while (parent > 0 && x - parent < longest_walk && row[parent] != 0 && row[parent - 1] != 0) --parent;
    at.output<std::int32_t>()[images.offset(image, y, x)] =
        row[x] != 0 ? static_cast<std::int32_t>(images.offset(0, y, parent)) : -1;
  }
};

/// For each pixel: updates that forest, by uniting each two runs where they first touch.
struct JoinRows {
  Grid images;
  bool diagonals;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index y, Index x) const {
    const PixelForest forest(at.output<std::int32_t>() + images.offset(image, 0, 0));
    const auto pixel = static_cast<int>(images.offset(0, y, x));
    if (y == 0 || !forest.has(pixel)) return;
    const auto above = static_cast<int>(pixel - images.inner);
    const bool left = x > 0 && forest.has(pixel - 1);
    const bool above_left = x > 0 && forest.has(above - 1);
    if (forest.has(above)) {
      if (!left || !above_left) forest.unite(pixel, above);
    } else if (diagonals) {
      if (above_left && !left) forest.unite(pixel, above - 1);
      if (x + 1 < images.inner && forest.has(above + 1)) forest.unite(pixel, above + 1);
    }
  }
};

/// For each pixel: updates a forest, and gives each pixel's root, or -1, as a second output.
struct FindRoots {
  Grid images;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index y, Index x) const {
    const PixelForest forest(at.output<std::int32_t>() + images.offset(image, 0, 0));
    const auto pixel = static_cast<int>(images.offset(0, y, x));
    at.output<std::int32_t>(1)[images.offset(image, y, x)] = forest.has(pixel) ? forest.root_of(pixel) : -1;
  }
};

/// Masks of bytes give their labels and counts at once. Only a CPU has this kernel, which takes an image a thread.
struct LabelRuns {
  Grid images;
  bool diagonals;
};

/// What is summed and what is maximised for a label, all from zero. The margins count from the far side.
struct LabelTotals {
  using Total = unsigned long long;

  Total area, sum_x, sum_y;
  Total from_right, from_bottom, right, bottom;
};

/// For each image and tile of it: updates totals[images, labels] with i32 labels. Tiles of one image share its totals.
template <bool Shared>
struct MeasureLabels {
  Grid images;
  Index labels;
  Index tile_height;
  Index tile_width;

  TROUPE_PORTABLE static void add(LabelTotals::Total& total, Index value) {
#ifdef __CUDA_ARCH__
    atomicAdd(&total, static_cast<LabelTotals::Total>(value));
#else
    if constexpr (Shared) std::atomic_ref(total).fetch_add(value);
    if constexpr (!Shared) total += value;
#endif
  }

  TROUPE_PORTABLE static void raise(LabelTotals::Total& total, Index to) {
    const auto value = static_cast<LabelTotals::Total>(to);
#ifdef __CUDA_ARCH__
    atomicMax(&total, value);
#else
    if constexpr (Shared) {
      const std::atomic_ref shared(total);
      for (auto seen = shared.load(); seen < value && !shared.compare_exchange_weak(seen, value);) continue;
    }
    if constexpr (!Shared) total = total < value ? value : total;
#endif
  }

  TROUPE_PORTABLE void operator()(const Pointers& at, Index image, Index down, Index across) const {
    const Index last = (across + 1) * tile_width < images.inner ? (across + 1) * tile_width : images.inner;
    for (Index y = down * tile_height; y < (down + 1) * tile_height; ++y) {
      const std::int32_t* const row = at.input<std::int32_t>(1) + images.offset(image, y, 0);
      for (Index begin = across * tile_width, end = begin; begin < last; begin = end) {
        const std::int32_t label = row[begin];
        while (end < last && row[end] == label) ++end;
        if (label < 0 || label >= labels) continue;
        LabelTotals& totals = at.output<LabelTotals>()[(image * labels) + label];
        add(totals.area, end - begin);
        add(totals.sum_x, (begin + end - 1) * (end - begin) / 2);
        add(totals.sum_y, y * (end - begin));
        raise(totals.from_right, images.inner - begin);
        raise(totals.from_bottom, images.middle - y);
        raise(totals.right, end);
        raise(totals.bottom, y + 1);
      }
    }
  }
};

/// For each label of all images: its totals give its area, its box and its centroid.
struct DescribeLabels {
  Grid images;

  TROUPE_PORTABLE void operator()(const Pointers& at, Index /*i*/, Index /*j*/, Index label) const {
    const LabelTotals totals = at.input<LabelTotals>(0)[label];
    const auto left = static_cast<std::int32_t>(totals.area > 0 ? images.inner - totals.from_right : 0);
    const auto top = static_cast<std::int32_t>(totals.area > 0 ? images.middle - totals.from_bottom : 0);
    at.output<std::int32_t>(0)[label] = static_cast<std::int32_t>(totals.area);
    std::int32_t* const box = at.output<std::int32_t>(1) + (4 * label);
    box[0] = left;
    box[1] = top;
    box[2] = static_cast<std::int32_t>(totals.right) - left;
    box[3] = static_cast<std::int32_t>(totals.bottom) - top;
    const double area = totals.area > 0 ? static_cast<double>(totals.area) : 1;
    at.output<float>(2)[2 * label] = static_cast<float>(static_cast<double>(totals.sum_x) / area);
    at.output<float>(2)[(2 * label) + 1] = static_cast<float>(static_cast<double>(totals.sum_y) / area);
  }
};

}  // namespace troupe::detail
