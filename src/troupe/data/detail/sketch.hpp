#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace troupe::detail {

/// The least digests of some things. They are a random sample of the different things, and the same one in any order.
struct Sketch {
  std::vector<std::uint64_t> digests;       ///< Sorted, each once.
  std::uint64_t limit = ~std::uint64_t{0};  ///< It has all that are at most this.
  std::uint64_t things = 0;                 ///< That have those digests, copies too.
  std::uint64_t singles = 0;                ///< Those among them without a copy.

  /// About how many things there were in all.
  double all_things() const;

  /// That a new thing of their kind is a copy of one of them, by Good and Turing's estimate. It counts one more pair of
  /// copies than there is, since having seen none among a few proves little.
  double chance_of_copy() const;
};

class SketchMaker {
 public:
  explicit SketchMaker(std::size_t size) : size_(size) {}

  /// Digests must be evenly spread.
  void add(std::uint64_t digest) {
    if (digest > limit_) return;
    counts_.emplace_back(digest, 1);
    if (counts_.size() == 2 * size_) prune();
  }

  Sketch finish();

 private:
  void prune();

  std::size_t size_;
  std::uint64_t limit_ = Sketch().limit;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> counts_;
};

}  // namespace troupe::detail
