#include "actors/coordinator/placement.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

namespace troupe::actors {
namespace {

constexpr Job::Sharding two_copies{Job::Strategy::fully_sharded, 2};

std::vector<Host> hosts_on(std::initializer_list<int> machines) {
  std::vector<Host> hosts;
  for (const int machine : machines) hosts.push_back({machine});
  return hosts;
}

std::vector<int> loads_of(std::span<const Owners> placement, int ranks) {
  std::vector<int> loads(ranks);
  for (const auto& [first, second] : placement) {
    ++loads[first];
    if (second >= 0) ++loads[second];
  }
  return loads;
}

TEST(Placement, IsEvenPutsCopiesOnDifferentMachinesAndSpreadsNeighbours) {
  const std::vector<std::int64_t> sizes(240, 1000);
  const std::vector<Host> hosts = hosts_on({0, 0, 0, 1, 1, 1});
  const std::vector<Owners> placement = place(sizes, hosts, {}, two_copies).value();
  EXPECT_THAT(loads_of(placement, 6), testing::Each(80));
  std::set<int> firsts;
  for (std::size_t shard = 0; shard < placement.size(); ++shard) {
    EXPECT_NE(hosts[placement[shard].first].machine, hosts[placement[shard].second].machine);
    if (shard < 6) firsts.insert(placement[shard].first);
  }
  EXPECT_EQ(firsts.size(), 6) << "a bucket of six shards is gathered from all six";
}

TEST(Placement, MovesOnlyTheNewcomersShareAtAJoinAndLittleMoreThanTheLostCopiesAtALoss) {
  const std::vector<std::int64_t> sizes(240, 1000);
  const Holders of_four = holders_under(place(sizes, hosts_on({0, 1, 2, 3}), {}, two_copies).value(), 241, 4);
  const auto moves_for = [&](const Holders& holders, const std::vector<Host>& hosts) {
    const int ranks = static_cast<int>(hosts.size());
    return plan_moves(sizes, holders, holders_under(place(sizes, hosts, holders, two_copies).value(), 241, ranks));
  };
  const std::vector<Move> join = moves_for(of_four, hosts_on({0, 1, 2, 3, 4}));
  EXPECT_EQ(join.size(), (2 * 240 / 5) + 1) << "its share, and the common shard";
  EXPECT_THAT(join, testing::Each(testing::Field(&Move::to, 4)));

  Holders of_three = of_four;
  for (std::vector<int>& ranks : of_three) std::erase(ranks, 3);
  EXPECT_EQ(moves_for(of_three, hosts_on({0, 1, 2})).size(), 120 + 40)
      << "the lost copies, and what brings their twin up from 120 to the even 160";
}

TEST(Placement, GivesUpSecondCopiesBeforeItOverfillsAWorker) {
  const std::vector<std::int64_t> sizes(8, 1000);
  EXPECT_THAT(loads_of(place(sizes, std::vector<Host>{{0, {0.75}}, {1, {0.75}}}, {}, two_copies).value(), 2),
              testing::Each(6));
  EXPECT_FALSE(place(sizes, std::vector<Host>{{0, {0.4}}, {1, {0.4}}}, {}, two_copies));
}

TEST(Placement, LeavesFirstOwnersRoomForTheirSums) {
  const std::vector<std::int64_t> sizes(8, 1000);
  const auto placed_on = [&](int workers) {
    return place(sizes, std::vector(workers, Host{.capacity = {.share = 1, .sums = 1}}), {}, two_copies);
  };
  EXPECT_THAT(placed_on(4).value(), testing::Each(testing::Field(&Owners::second, testing::Ge(0))));
  EXPECT_THAT(loads_of(placed_on(2).value(), 2), testing::Each(4)) << "each counts twice, so there is one copy";
  EXPECT_FALSE(placed_on(1));
}

TEST(Placement, UnderCentralHasTheSameOwnersForAll) {
  const std::vector<std::int64_t> sizes(8, 1000);
  EXPECT_THAT(place(sizes, hosts_on({0, 0, 1}), {}, {Job::Strategy::central, 2}).value(), testing::Each(Owners{0, 2}));
}

TEST(Moves, ReachEveryOwnerOnceFromOneThatHasTheShardByThen) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int trial = 0; trial < 200; ++trial) {
    const int ranks = 1 + static_cast<int>(random() % 40);
    const std::vector<std::int64_t> sizes(random() % 70, 1000);
    const Holders owners = holders_under({}, static_cast<int>(sizes.size()) + 1, ranks);
    Holders holders(owners.size());
    std::vector<std::map<int, int>> has_from(owners.size());  // By rank, the first turn in which it can send.
    for (std::size_t shard = 0; shard < owners.size(); ++shard) {
      holders[shard] = {static_cast<int>(random() % ranks)};
      has_from[shard][holders[shard].front()] = 0;
    }
    for (const auto& [shard, from, to, turn] : plan_moves(sizes, holders, owners)) {
      ASSERT_LE(has_from[shard].at(from), turn);
      ASSERT_TRUE(has_from[shard].emplace(to, turn + 1).second);
    }
    ASSERT_THAT(has_from, testing::Each(testing::SizeIs(ranks)));
  }
}

}  // namespace
}  // namespace troupe::actors
