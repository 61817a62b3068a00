// What every Communicator must do, on the device that the test program is linked for.

#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "collective/parts.hpp"
#include "tests/collective/memory.hpp"
#include "tests/collective/ranks.hpp"
#include "tests/collective/tree.hpp"

namespace troupe::test {
namespace {

using namespace collective;
using namespace std::chrono_literals;
using testing::HasSubstr;

const bool on_cpu = tested_device() == Device::cpu();

/// Whole numbers, whose sums are exact in any order.
std::vector<float> multiples(std::size_t size, int factor) {
  std::vector<float> values(size);
  for (std::size_t i = 0; i < size; ++i) values[i] = static_cast<float>(factor * (1 + static_cast<int>(i % 1009)));
  return values;
}

int triangle(int size) { return size * (size + 1) / 2; }

class Ranks : public testing::TestWithParam<Medium> {
 protected:
  static void run(int count, const std::function<void(Process&)>& body) { run_processes(count, body, GetParam()); }

  /// Runs `body` in groups of every size, one after another on the same transports.
  static void in_groups(const std::function<void(Communicator&)>& body) {
    const int most = on_cpu ? 5 : 3;
    run(most, [&](Process& process) {
      for (int size = most; size > process.rank(); --size) {
        SCOPED_TRACE("of " + std::to_string(size));
        const auto communicator = process.join(size);
        body(*communicator);
        process.meet(size);  // Under NCCL, a rank that leaves early can leave the others unfinished.
      }
    });
  }
};

std::string name_of(const testing::TestParamInfo<Medium>& medium) {
  return on_cpu ? std::array{"memory", "tcp", "two_hosts"}[medium.index] : "nccl";
}

INSTANTIATE_TEST_SUITE_P(, Ranks,
                         testing::ValuesIn(on_cpu ? std::vector{Medium::memory, Medium::tcp, Medium::two_hosts}
                                                  : std::vector{Medium::memory}),
                         name_of);

void expect_sum(Communicator& communicator, std::size_t size) {
  // One float in, so that the data is aligned to nothing more.
  const auto data = upload(multiples(size + 2, communicator.rank() + 1));
  communicator.all_reduce(data.subspan(1, size));
  ASSERT_EQ(trouble(communicator), "");
  std::vector<float> expected = multiples(size + 2, triangle(communicator.size()));
  expected.front() = static_cast<float>(communicator.rank() + 1);
  expected.back() = multiples(size + 2, communicator.rank() + 1).back();
  EXPECT_TRUE(download(data) == expected) << size << " floats";
}

TEST_P(Ranks, AllReduceSumsAnySizeAndTouchesNothingElse) {
  in_groups([](Communicator& communicator) {
    for (const std::size_t size : {0, 1, 3, 1024, 16384, 16385, 30'001, 131072, 250'001, 700'001})
      expect_sum(communicator, size);
  });
}

TEST_P(Ranks, AllRanksRoundTheirSumAlike) {
  in_groups([](Communicator& communicator) {
    for (const int copies : {1, 20}) {
      std::vector<float> values;
      for (int i = 0; i < copies; ++i) std::ranges::copy(gradient(communicator.rank()), std::back_inserter(values));
      const auto data = upload(values);
      communicator.all_reduce(data);
      ASSERT_EQ(trouble(communicator), "");
      values = download(data);
      communicator.broadcast(std::as_writable_bytes(std::span(values)), 0);
      ASSERT_EQ(trouble(communicator), "");
      EXPECT_TRUE(values == download(data));
    }
  });
}

/// Numbers that need all of a float's bits. The last three stand for a loss and its counts.
std::vector<float> fine_terms(std::size_t size, int factor) {
  std::vector<float> values = multiples(size, factor);
  for (float& value : values) value /= 7;
  std::fill(values.end() - 3, values.end(), static_cast<float>(factor * 100'001));
  return values;
}

/// Each of the ranks' terms and sums is rounded once at most, by up to 2^-8 of a value no larger than the whole sum.
void expect_rounded_sum(const std::vector<float>& values, int ranks) {
  const std::vector<float> sum = fine_terms(values.size(), triangle(ranks));
  const auto is_near = [&](float got, float due) { return std::abs(got - due) <= due * ranks / 128; };
  EXPECT_TRUE(std::ranges::equal(values, sum, is_near));
  EXPECT_THAT(std::vector(values.end() - 3, values.end()), testing::Each(sum.back()));
}

TEST_P(Ranks, AnAllReduceInBf16GivesAllTheSameBytesAndSparesTheEnd) {
  in_groups([](Communicator& communicator) {
    for (const std::int64_t size : {100, 30'001, 400'001}) {
      const auto data = upload(fine_terms(size, communicator.rank() + 1));
      all_reduce(communicator, data, size - 3);
      ASSERT_EQ(trouble(communicator), "");
      std::vector<float> values = download(data);
      expect_rounded_sum(values, communicator.size());
      if (size > 100 && communicator.size() > 1) {
        const auto is_bf16 = [](float value) { return (std::bit_cast<std::uint32_t>(value) & 0xFFFF) == 0; };
        EXPECT_TRUE(std::all_of(values.begin(), values.end() - 3, is_bf16));
      }
      communicator.broadcast(std::as_writable_bytes(std::span(values)), 0);
      ASSERT_EQ(trouble(communicator), "");
      EXPECT_TRUE(values == download(data));
    }
  });
}

TEST_P(Ranks, AReduceScatterInBf16SparesTheEndWhoeverOwnsIt) {
  in_groups([](Communicator& communicator) {
    constexpr std::int64_t size = 120'003;
    for (const std::int64_t grain : {std::int64_t{1}, size - 2}) {
      const std::vector<Range> parts = even_parts(size, communicator.size(), grain);
      const auto data = upload(fine_terms(size, communicator.rank() + 1));
      reduce_scatter(communicator, data, parts, size - 3);
      communicator.all_gather(data, parts);
      ASSERT_EQ(trouble(communicator), "");
      expect_rounded_sum(download(data), communicator.size());
    }
  });
}

TEST_P(Ranks, ReduceScatterAndAllGatherTakeEvenUnevenAndEmptyParts) {
  in_groups([](Communicator& communicator) {
    constexpr std::int64_t size = 300'000;
    const int ranks = communicator.size();
    std::vector<Range> one_owner(ranks);
    one_owner.back() = {0, size};
    std::vector<Range> uneven = even_parts(size, ranks, 70'001);
    std::ranges::reverse(uneven);
    const std::vector<float> sum = multiples(size, triangle(ranks));
    for (const auto& parts : {even_parts(size, ranks, 1), uneven, one_owner}) {
      const auto data = upload(multiples(size, communicator.rank() + 1));
      const Range own = parts[communicator.rank()];
      communicator.reduce_scatter(data, parts);
      ASSERT_EQ(trouble(communicator), "");
      EXPECT_TRUE(download(part_of(data, own)) == std::vector(sum.begin() + own.begin, sum.begin() + own.end));
      communicator.all_gather(data, parts);
      ASSERT_EQ(trouble(communicator), "");
      EXPECT_TRUE(download(data) == sum);
    }
  });
}

TEST_P(Ranks, AllToAllPairsUpPartsOfAnySizeInOrder) {
  in_groups([](Communicator& communicator) {
    const auto letter = [](int from, int to, int number) {
      return multiples(number == 1 ? 3 : (from + to + number) % 3 * 70'001, (100 * from) + (10 * to) + number + 1);
    };
    const int self = communicator.rank();
    std::vector<Communicator::Transfer> sends;
    std::vector<Communicator::Transfer> receives;
    for (int number = 0; number < 3; ++number) {
      for (int peer = 0; peer < communicator.size(); ++peer) {
        sends.push_back({peer, upload(letter(self, peer, number))});
        receives.push_back({peer, upload(std::vector<float>(letter(peer, self, number).size()))});
      }
    }
    communicator.all_to_all(sends, receives);
    ASSERT_EQ(trouble(communicator), "");
    for (int i = 0; const auto& [peer, data] : receives) {
      EXPECT_TRUE(download(data) == letter(peer, self, i++ / communicator.size())) << "from " << peer;
    }
  });
}

TEST_P(Ranks, BroadcastCarriesAnyNumberOfBytesFromAnyRoot) {
  in_groups([](Communicator& communicator) {
    // The largest takes several of either communicator's pieces.
    for (int root = 0; const std::size_t size : {0, 13, on_cpu ? 1'000'003 : 40'000'003}) {
      root = (root + 1) % communicator.size();
      std::string expected;
      while (expected.size() < size) expected += std::to_string(expected.size()) + std::string(997, '-');
      expected.resize(size);
      std::string text = communicator.rank() == root ? expected : std::string(size, '?');
      communicator.broadcast(std::as_writable_bytes(std::span(text)), root);
      ASSERT_EQ(trouble(communicator), "");
      EXPECT_TRUE(text == expected) << size << " bytes";
    }
  });
}

TEST_P(Ranks, ALongQueueRunsInOrderBehindItsFence) {
  in_groups([](Communicator& communicator) {
    constexpr std::size_t size = 270'001;
    expect_sum(communicator, 1);
    const auto total = upload(multiples(size, 7));
    const auto own = upload(multiples(size, communicator.rank() + 1));
    const auto small = communicator.scratch(5);
    communicator.await(clear_later(total));
    communicator.copy(small, own.first(5));
    for (int i = 0; i < 1500; ++i) communicator.add(small, own.first(5));
    const auto large = communicator.scratch(size + 5).last(size);
    communicator.copy(large, own);
    communicator.add(total, large);
    communicator.all_reduce(total);
    communicator.add(total, total);
    ASSERT_EQ(trouble(communicator), "");
    EXPECT_TRUE(download(total) == multiples(size, 2 * triangle(communicator.size())));
    EXPECT_EQ(download(small), multiples(5, 1501 * (communicator.rank() + 1)));
  });
}

TEST_P(Ranks, TheTreeSumIsTheSameBytesHoweverItIsAssigned) {
  in_groups([](Communicator& communicator) {
    constexpr int total = 6;
    std::vector<std::span<float>> gradients(total);
    for (int number = 0; number < total; ++number) gradients[number] = upload(gradient(number));
    std::vector<std::span<float>> buffers(buffers_for_folding(total));
    for (auto& buffer : buffers) buffer = upload(gradient(99));
    const std::vector<float> sum = tree_sum({0, total});
    for (const auto& runs : all_cuts(total, communicator.size())) {
      communicator.copy(buffers[0], gradients[0]);
      queue_step(communicator, runs, gradients, buffers);
      ASSERT_EQ(trouble(communicator), "");
      ASSERT_TRUE(download(buffers[0]) == sum);
    }
  });
}

TEST_P(Ranks, AbortEndsAWaitForAPeerAndLaterWorkDoesNotRun) {
  run(2, [](Process& process) {
    const auto communicator = process.join(2);
    expect_sum(*communicator, 100'000);
    process.meet(2);
    if (process.rank() == 0) {
      const auto data = upload(multiples(100'000, 1));
      const auto spared = upload(multiples(4, 1));
      std::promise<bool> failed;
      communicator->all_reduce(data);
      communicator->then([&](const std::optional<Failure>& failure) { failed.set_value(failure.has_value()); });
      communicator->add(spared, spared);
      auto report = failed.get_future();
      EXPECT_EQ(report.wait_for(100ms), std::future_status::timeout);
      abort_and_wait(*communicator);
      EXPECT_TRUE(report.get());
      communicator->add(spared, spared);
      EXPECT_THAT(trouble(*communicator), HasSubstr("broken up"));
      EXPECT_EQ(download(spared), multiples(4, 1));
      abort_and_wait(*communicator);
    }
    process.meet(2);
  });
}

TEST_P(Ranks, AGroupThatCannotFormIsAbortedOrTimesOutAndTheNextOneForms) {
  run(2, [](Process& process) {
    for (const int present : {0, 1}) {
      const Group endless = process.agree(2, 24h);
      const Group hasty = process.agree(2, 200ms);
      if (process.rank() != present) continue;
      const auto aborted = process.transport().connect(endless);
      std::this_thread::sleep_for(50ms);
      abort_and_wait(*aborted);
      EXPECT_THAT(trouble(*aborted), HasSubstr("broken up"));
      EXPECT_THAT(trouble(*process.transport().connect(hasty)), HasSubstr("within 200 ms"));
    }
    const auto communicator = process.join(2);
    expect_sum(*communicator, 1000);
    process.meet(2);
  });
}

TEST_P(Ranks, SurvivorsOfAKilledRankAbortAndGoOn) {
  run(3, [](Process& process) {
    auto communicator = process.join(3);
    expect_sum(*communicator, 500'000);
    const auto data = upload(multiples(500'000, 1));
    process.meet(3);
    if (process.rank() == 2 && !testing::Test::HasFailure()) raise(SIGKILL);
    communicator->all_reduce(data);
    std::this_thread::sleep_for(50ms);
    abort_and_wait(*communicator);
    EXPECT_NE(trouble(*communicator), "");
    communicator.reset();
    communicator = process.join(2);
    expect_sum(*communicator, 500'000);
    process.meet(2);
  });
}

}  // namespace
}  // namespace troupe::test
