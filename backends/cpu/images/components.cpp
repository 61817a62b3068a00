// Connected components from runs of pixels: a forest of runs is far smaller than one of pixels.

#include <hwy/highway.h>

#include <bit>

#include "backends/cpu/images/kernels.hpp"

namespace troupe::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A bit for each of up to 64 pixels that is not zero.
std::uint64_t foreground_bits(const std::uint8_t* pixels, Index count) {
  constexpr hn::Full128<std::uint8_t> tag;
  std::uint64_t bits = 0;
  Index i = 0;
  for (; i + 16 <= count; i += 16)
    bits |= hn::BitsFromMask(tag, hn::Ne(hn::LoadU(tag, pixels + i), hn::Zero(tag))) << i;
  for (; i < count; ++i) bits |= std::uint64_t{pixels[i] != 0} << i;
  return bits;
}

class RunForest {
 public:
  static Index most_runs(const Grid& images) { return images.middle * divide_up(images.inner, 2); }

  /// `memory` has three numbers for each of the most runs.
  RunForest(const Grid& images, std::int32_t* memory)
      : images_(images), parents_(memory), edges_(memory + most_runs(images)) {}

  void grow(const std::uint8_t* mask, bool diagonals) {
    const Index reach = diagonals ? 1 : 0;
    const Index width = images_.inner;
    for (Index y = 0, above = 0; y < images_.middle; ++y) {
      const Index first = runs_;
      add_runs(mask, y * width, (y + 1) * width);
      for (Index run = first; run < runs_; ++run) {
        const Index left = begin(run) - width - reach;
        const Index right = end(run) - width + reach;
        while (above < first && end(above) <= left) ++above;
        Index root = above < first && begin(above) < right ? root_of(above) : run;
        for (Index other = above + 1; other < first && begin(other) < right; ++other) {
          const Index theirs = root_of(other);
          parents_[std::max(root, theirs)] = static_cast<std::int32_t>(std::min(root, theirs));
          root = std::min(root, theirs);
        }
        parents_[run] = static_cast<std::int32_t>(root);
      }
      above = first;
    }
  }

  /// Returns how many components there are. A run's parent comes before it, so it has its label by then.
  int label(std::int32_t* labels) {
    int count = 0;
    Index done = 0;
    for (Index run = 0; run < runs_; ++run) {
      const int label = parents_[run] = parents_[run] == run ? ++count : parents_[parents_[run]];
      paint(labels, done, begin(run), 0);
      paint(labels, begin(run), done = end(run), label);
    }
    paint(labels, done, images_.middle * images_.inner, 0);
    return count;
  }

 private:
  int begin(Index run) const { return edges_[2 * run]; }
  int end(Index run) const { return edges_[(2 * run) + 1]; }

  void add_runs(const std::uint8_t* mask, Index from, Index to) {
    std::int32_t* edge = edges_ + (2 * runs_);
    for (std::uint64_t before = 0; from <= to; from += 64) {
      const std::uint64_t bits = foreground_bits(mask + from, std::min<Index>(64, to - from));
      for (std::uint64_t changes = bits ^ ((bits << 1) | before); changes != 0; changes &= changes - 1) {
        *edge++ = static_cast<std::int32_t>(from + std::countr_zero(changes));
      }
      before = bits >> 63;
    }
    runs_ = (edge - edges_) / 2;
  }

  Index root_of(Index run) {
    run = parents_[run];
    while (parents_[run] != run) run = parents_[run] = parents_[parents_[run]];
    return run;
  }

  /// It may paint a little too far, where the next call paints over it. So a short run takes no loop.
  HWY_INLINE void paint(std::int32_t* labels, Index from, Index to, int label) const {
    constexpr hn::Full128<std::int32_t> tag;
    if (to + 8 > images_.middle * images_.inner) return std::fill(labels + from, labels + to, label);
    do {
      hn::StoreU(hn::Set(tag, label), tag, labels + from);
      hn::StoreU(hn::Set(tag, label), tag, labels + from + 4);
    } while ((from += 8) < to);
  }

  Grid images_;
  std::int32_t* parents_;
  std::int32_t* edges_;  ///< Where each run begins and ends, as offsets in the image.
  Index runs_ = 0;
};

}  // namespace

Kernel label_runs(const LabelRuns& body, const Grid& grid, Context& context) {
  const Index numbers = 3 * RunForest::most_runs(grid);
  const auto run = [=, &context](const Addresses& at) {
    context.parallel(grid.outer, grid.middle * grid.inner, [&](Index begin, Index end) {
      for (Index image = begin; image < end; ++image) {
        RunForest forest(grid, static_cast<std::int32_t*>(at.scratch) + (Context::share() * numbers));
        forest.grow(at.input<std::uint8_t>(0) + grid.offset(image, 0, 0), body.diagonals);
        at.output<std::int32_t>(1)[image] = forest.label(at.output<std::int32_t>(0) + grid.offset(image, 0, 0));
      }
    });
  };
  return {run, std::min<Index>(context.threads(), grid.outer) * numbers * sizeof(std::int32_t)};
}

}  // namespace troupe::cpu
