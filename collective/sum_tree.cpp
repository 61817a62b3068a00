#include "collective/sum_tree.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "collective/parts.hpp"
#include "troupe/core/error.hpp"

namespace troupe::collective {
namespace {

constexpr std::int64_t grain = 1024;

/// Subtrees whose sums are known, from left to right. The k-th lies in buffer k.
class Stack {
 public:
  explicit Stack(std::int64_t total) : total_(total) {}

  /// Puts the next subtree on top, and joins it with its left siblings for as long as they are there.
  Fold push(Range subtree) {
    Fold fold{.buffer = static_cast<int>(subtrees_.size())};
    while (!subtrees_.empty() && are_siblings(subtrees_.back(), subtree)) {
      const int top = static_cast<int>(subtrees_.size());
      fold.merges.push_back({.into = top - 1, .from = top});
      subtree.begin = subtrees_.back().begin;
      subtrees_.pop_back();
    }
    subtrees_.push_back(subtree);
    return fold;
  }

  const std::vector<Range>& subtrees() const { return subtrees_; }

 private:
  /// A node that begins at b > 0 and is a right child is as wide as the lowest set bit of b, unless the numbers end.
  bool are_siblings(Range left, Range right) const {
    const std::int64_t width = right.begin & -right.begin;
    return left.size() == width && right.end == std::min(right.begin + width, total_);
  }

  std::int64_t total_;
  std::vector<Range> subtrees_;
};

/// One of the subtree sums that a rank is left with.
struct Sum {
  Range subtree;
  int rank = 0;
  int buffer = 0;
};

/// The sums of all ranks from left to right, and the merges that this rank's last fold has still to make.
std::pair<std::vector<Sum>, std::vector<Merge>> fold_runs(std::span<const Range> runs, std::int64_t total, int self) {
  std::vector<Sum> sums;
  std::vector<Merge> unmade;
  for (int rank = 0; rank < std::ssize(runs); ++rank) {
    Stack stack(total);
    for (std::int64_t number = runs[rank].begin; number < runs[rank].end; ++number) {
      Fold fold = stack.push({number, number + 1});
      if (rank == self) unmade = std::move(fold.merges);
    }
    for (int buffer = 0; const Range subtree : stack.subtrees()) sums.push_back({subtree, rank, buffer++});
  }
  std::ranges::sort(sums, {}, [](const Sum& sum) { return sum.subtree.begin; });
  for (std::int64_t covered = 0; const Sum& sum : sums) {
    detail::ensure(std::exchange(covered, sum.subtree.end) == sum.subtree.begin, "runs cover a step once");
  }
  return {std::move(sums), std::move(unmade)};
}

/// Sends each owner its slice of this rank's sums, and returns where this rank's slice of each sum will lie.
/// One of those places is its slice of buffer 0.
std::vector<std::span<float>> gather_sums(Communicator& communicator, std::span<const Sum> sums,
                                          std::span<const Range> slices, std::span<const std::span<float>> buffers) {
  const int self = communicator.rank();
  const auto size = static_cast<std::size_t>(slices[self].size());
  const auto own = static_cast<std::size_t>(std::ranges::count(sums, self, &Sum::rank));
  std::span<float> scratch = communicator.scratch((sums.size() - std::max<std::size_t>(own, 1)) * size);
  std::vector<Communicator::Transfer> sends;
  std::vector<Communicator::Transfer> receives;
  std::vector<std::span<float>> places;
  for (const Sum& sum : sums) {
    if (sum.rank == self) {
      detail::ensure(sum.buffer < std::ssize(buffers), "there is a buffer for each subtree");
      for (int owner = 0; owner < communicator.size(); ++owner) {
        if (owner != self) sends.push_back({owner, part_of(buffers[sum.buffer], slices[owner])});
      }
      places.push_back(part_of(buffers[sum.buffer], slices[self]));
      continue;
    }
    if (own == 0 && places.empty()) {
      places.push_back(part_of(buffers[0], slices[self]));
    } else {
      places.push_back(std::exchange(scratch, scratch.subspan(size)).first(size));
    }
    receives.push_back({sum.rank, places.back()});
  }
  communicator.all_to_all(std::move(sends), std::move(receives));
  return places;
}

/// Each rank finishes the tree for a slice of the buffers, and gives the others the result.
void join_sums(Communicator& communicator, std::span<const Sum> sums, std::int64_t total,
               std::span<const std::span<float>> buffers) {
  std::vector<Range> slices = even_parts(std::ssize(buffers[0]), communicator.size(), grain);
  const std::vector<std::span<float>> places = gather_sums(communicator, sums, slices, buffers);
  const std::span<float> home = part_of(buffers[0], slices[communicator.rank()]);
  Stack stack(total);
  std::vector<std::span<float>> partial;
  for (std::size_t i = 0; i < sums.size() && !home.empty(); ++i) {
    partial.push_back(places[i]);
    for (const Merge merge : stack.push(sums[i].subtree).merges) {
      // a + b has the bits of b + a, so the sum can stay in buffer 0 and needs no copy at the end.
      if (partial[merge.from].data() == home.data()) std::swap(partial[merge.into], partial[merge.from]);
      communicator.add(partial[merge.into], partial[merge.from]);
      partial.pop_back();
    }
  }
  communicator.all_gather(buffers[0], std::move(slices));
}

}  // namespace

std::vector<Fold> plan_folds(Range run, std::int64_t total) {
  detail::ensure(run.begin >= 0 && run.begin <= run.end && run.end <= total, "a run lies within its step");
  Stack stack(total);
  std::vector<Fold> folds;
  for (std::int64_t number = run.begin; number < run.end; ++number) folds.push_back(stack.push({number, number + 1}));
  return folds;
}

int buffers_for_folding(std::int64_t total) {
  // Micro-batch m finds the most subtrees before it in a run from 0 or from 1: one for each set bit of m, where from 1
  // the highest bit's falls into one of each smaller size.
  const auto before = [](std::uint64_t m) { return std::popcount(m) + std::max(0, std::bit_width(m) - 2); };
  const auto last = static_cast<std::uint64_t>(std::max<std::int64_t>(total, 1) - 1);
  int most = before(last);
  // The other candidates give up one bit of the last number for all the bits below it.
  for (std::uint64_t rest = last; rest != 0; rest &= rest - 1) most = std::max(most, before(rest - 1));
  return most + 1;
}

void finish_tree(Communicator& communicator, std::span<const Range> runs, std::span<const std::span<float>> buffers,
                 std::int64_t scratch) {
  std::int64_t total = 0;
  for (const Range run : runs) total += run.size();
  detail::ensure(std::ssize(runs) == communicator.size() && total > 0 && !buffers.empty(), "each rank has its run");
  const auto [sums, unmade] = fold_runs(runs, total, communicator.rank());
  for (const Merge merge : unmade) {
    detail::ensure(merge.from < std::ssize(buffers), "there is a buffer for each subtree");
    communicator.add(buffers[merge.into], buffers[merge.from]);
  }
  if (communicator.size() == 1) return;

  const std::int64_t size = std::ssize(buffers[0]);
  const std::int64_t stretch =
      std::max(scratch / std::ssize(sums) / grain, std::int64_t{1}) * grain * communicator.size();
  for (std::int64_t begin = 0; begin < size; begin += stretch) {
    std::vector<std::span<float>> parts;
    for (const std::span<float> buffer : buffers)
      parts.push_back(part_of(buffer, {begin, std::min(begin + stretch, size)}));
    join_sums(communicator, sums, total, parts);
  }
}

}  // namespace troupe::collective
