#pragma once

// What the tests of the sum tree share: gradients whose sum shows the order of addition, and the sum by definition.

#include <bit>
#include <cmath>

#include "collective/sum_tree.hpp"
#include "troupe/core/detail/hash.hpp"

namespace troupe::test {

/// Enough for three ranks to own a slice, one of them short.
constexpr std::size_t bucket_size = (2 * 1024) + 5;

inline std::vector<float> gradient(std::int64_t micro_batch) {
  std::vector<float> values(bucket_size);
  for (std::size_t i = 0; i < bucket_size; ++i) {
    const std::uint64_t bits = detail::derive(micro_batch, i);
    values[i] = std::ldexp(detail::unit_interval(bits) - 0.5F, static_cast<int>(bits >> 61));
  }
  return values;
}

/// The left subtree holds the largest power of two that leaves something for the right.
inline std::vector<float> tree_sum(Range numbers) {
  if (numbers.size() == 1) return gradient(numbers.begin);
  const auto middle = numbers.begin + static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(numbers.size() - 1));
  std::vector<float> sum = tree_sum({numbers.begin, middle});
  const std::vector<float> right = tree_sum({middle, numbers.end});
  for (std::size_t i = 0; i < bucket_size; ++i) sum[i] += right[i];
  return sum;
}

/// Every way to cut [begin, total) into `ranks` runs, empty ones included.
inline std::vector<std::vector<Range>> all_cuts(std::int64_t total, int ranks, std::int64_t begin = 0) {
  if (ranks == 1) return {{{begin, total}}};
  std::vector<std::vector<Range>> cuts;
  for (std::int64_t end = begin; end <= total; ++end) {
    for (std::vector<Range>& rest : all_cuts(total, ranks - 1, end)) {
      rest.insert(rest.begin(), {begin, end});
      cuts.push_back(std::move(rest));
    }
  }
  return cuts;
}

/// Queues what a worker does in an exact step.
inline void queue_step(collective::Communicator& communicator, std::span<const Range> runs,
                       std::span<const std::span<float>> gradients, std::span<const std::span<float>> buffers) {
  const Range run = runs[communicator.rank()];
  for (std::int64_t number = run.begin;
       const collective::Fold& fold : collective::plan_folds(run, std::ssize(gradients))) {
    communicator.copy(buffers[fold.buffer], gradients[number]);
    if (++number == run.end) break;
    for (const collective::Merge merge : fold.merges) communicator.add(buffers[merge.into], buffers[merge.from]);
  }
  collective::finish_tree(communicator, runs, buffers);
}

}  // namespace troupe::test
