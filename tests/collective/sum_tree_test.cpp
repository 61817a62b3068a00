#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <list>
#include <numeric>

#include "collective/parts.hpp"
#include "tests/collective/tree.hpp"

namespace troupe::test {
namespace {

using namespace collective;

/// Ranks on one thread, which is quick enough to try every case. A step returns false while it has to wait for a peer.
class InMemory final : public Communicator {
 public:
  using Mail = std::map<std::pair<int, int>, std::deque<std::vector<float>>>;

  InMemory(int rank, int size, Mail& mail) : rank_(rank), size_(size), mail_(mail) {}

  /// Whether all is done.
  bool advance() {
    while (!steps_.empty() && steps_.front()()) steps_.pop_front();
    return steps_.empty();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_to_all(std::vector<Transfer> sends, std::vector<Transfer> receives) override {
    for (const Transfer send : sends) {
      steps_.emplace_back(
          [=, this] { return mail_[{rank_, send.peer}].emplace_back(send.data.begin(), send.data.end()), true; });
    }
    for (const Transfer receive : receives) {
      steps_.emplace_back([=, this] {
        auto& letters = mail_[{receive.peer, rank_}];
        if (letters.empty()) return false;
        EXPECT_EQ(letters.front().size(), receive.data.size());
        std::copy(letters.front().begin(), letters.front().end(), receive.data.data());
        letters.pop_front();
        return true;
      });
    }
  }

  void all_gather(std::span<float> data, std::vector<Range> parts) override {
    for (int peer = 0; peer < size_; ++peer) all_to_all({{peer, part_of(data, parts[rank_])}}, {});
    for (int peer = 0; peer < size_; ++peer) all_to_all({}, {{peer, part_of(data, parts[peer])}});
  }

  void add(std::span<float> into, std::span<const float> from) override {
    steps_.emplace_back([into = into.data(), from = from.data(), size = into.size()] {
      for (std::size_t i = 0; i < size; ++i) into[i] += from[i];
      return true;
    });
  }

  void copy(std::span<float> into, std::span<const float> from) override {
    steps_.emplace_back([=] { return std::memcpy(into.data(), from.data(), into.size_bytes()), true; });
  }

  std::span<float> scratch(std::size_t floats) override {
    largest_scratch = std::max(largest_scratch, floats);
    return {memory_.emplace_back(std::make_unique_for_overwrite<float[]>(floats)).get(), floats};
  }

  void await(Fence) override { FAIL(); }
  void all_reduce(std::span<float>) override { FAIL(); }
  void reduce_scatter(std::span<float>, std::vector<Range>) override { FAIL(); }
  void broadcast(std::span<std::byte>, int) override { FAIL(); }
  void then(Completion) override { FAIL(); }
  void abort(std::function<void()>) override { FAIL(); }

  std::size_t largest_scratch = 0;

 private:
  int rank_;
  int size_;
  Mail& mail_;
  std::deque<std::function<bool()>> steps_;
  std::vector<std::unique_ptr<float[]>> memory_;
};

bool all_ranks_get(const std::vector<float>& sum, std::span<const Range> runs,
                   std::span<const std::span<float>> gradients) {
  InMemory::Mail mail;
  std::list<InMemory> ranks;
  std::vector<std::span<float>> results;
  for (int rank = 0; rank < std::ssize(runs); ++rank) {
    InMemory& communicator = ranks.emplace_back(rank, runs.size(), mail);
    std::vector<std::span<float>> buffers(buffers_for_folding(std::ssize(gradients)));
    for (auto& buffer : buffers) buffer = communicator.scratch(bucket_size);
    std::memset(buffers[0].data(), 0xFF, buffers[0].size_bytes());
    queue_step(communicator, runs, gradients, buffers);
    results.push_back(buffers[0]);
  }
  // Sums go out, slices go round, slices come in.
  for (int round = 0; round < 3; ++round) std::ranges::for_each(ranks, &InMemory::advance);
  return std::ranges::all_of(ranks, &InMemory::advance) && std::ranges::all_of(results, [&](std::span<float> result) {
           return std::memcmp(result.data(), sum.data(), result.size_bytes()) == 0;
         });
}

TEST(SumTree, EveryWayToAssignUpToTwelveMicroBatchesToFiveRanksGivesTheSameBytes) {
  std::list<std::vector<float>> kept;
  std::vector<std::span<float>> gradients;
  int cases = 0;
  for (int total = 1; total <= 12; ++total) {
    gradients.emplace_back(kept.emplace_back(gradient(total - 1)));
    const std::vector<float> sum = tree_sum({0, total});
    for (int ranks = 1; ranks <= 5; ++ranks) {
      for (std::vector<Range>& runs : all_cuts(total, ranks)) {
        std::rotate(runs.begin(), runs.begin() + (cases++ % ranks), runs.end());  // Runs need not be in order of rank.
        ASSERT_TRUE(all_ranks_get(sum, runs, gradients)) << "case " << cases << ": " << total << " among " << ranks;
      }
    }
  }
  EXPECT_EQ(cases, 8562);  // C(18, 5) - 1 - 5, by the hockey-stick identity.
}

TEST(SumTree, ALargeBucketIsFinishedInStretchesThatBoundTheScratchMemory) {
  constexpr std::int64_t size = 100'000;
  constexpr std::int64_t scratch = 8192;
  const std::vector<Range> runs{{0, 1}, {1, 2}, {2, 3}};
  InMemory::Mail mail;
  std::list<InMemory> ranks;
  std::list<std::vector<float>> results;
  for (int rank = 0; rank < 3; ++rank) {
    std::vector<float>& own = results.emplace_back(size);
    std::iota(own.begin(), own.end(), static_cast<float>(rank));
    finish_tree(ranks.emplace_back(rank, 3, mail), runs, std::array{std::span(own)}, scratch);
    EXPECT_LE(ranks.back().largest_scratch, scratch);
  }
  while (std::ranges::count_if(ranks, &InMemory::advance) < 3) {
  }
  for (const std::vector<float>& result : results) {
    for (std::int64_t i = 0; i < size; ++i) ASSERT_EQ(result[i], (3 * i) + 3);
  }
}

TEST(SumTree, TheTestsGradientsShowTheOrderOfAddition) {
  std::vector<float> from_the_left = tree_sum({0, 3});
  const std::vector<float> fourth = gradient(3);
  for (std::size_t i = 0; i < bucket_size; ++i) from_the_left[i] += fourth[i];
  EXPECT_NE(from_the_left, tree_sum({0, 4}));
}

TEST(SumTree, TheBuffersSufficeAndAreAllNeeded) {
  int most = 0;
  for (int total = 1; total <= 70; ++total) {
    for (int begin = 0; begin < total; ++begin)
      most = std::max(most, plan_folds({begin, total}, total).back().buffer + 1);
    EXPECT_EQ(buffers_for_folding(total), most) << total;
  }
}

}  // namespace
}  // namespace troupe::test
