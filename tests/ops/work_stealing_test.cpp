#include "backends/cpu/work_stealing.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace troupe::cpu {
namespace {

TEST(WorkStealing, RunsEachItemsPassesOnceAndInOrder) {
  constexpr std::pair<int, int> passes_and_items[] = {{50, 1}, {0, 3}, {3, 0}, {40, 7}, {1, 90}};
  WorkStealing tasks;
  for (const auto& [passes, items] : passes_and_items) tasks.add_list(passes, items);
  for (const int threads : {1, 3, 8}) {
    tasks.rewind();
    std::vector<std::vector<int>> made;
    for (const auto& [passes, items] : passes_and_items) made.emplace_back(items, 0);
    const auto run = [&](const WorkStealing::Task& task) {
      std::this_thread::yield();
      EXPECT_EQ(made[task.list][task.item]++, task.pass);
    };
    std::vector<std::jthread> team(threads);
    for (int own = 0; own < threads; ++own) team[own] = std::jthread([&, own] { tasks.work(own, run); });
    team.clear();
    for (int list = 0; const auto& [passes, items] : passes_and_items)
      EXPECT_EQ(made[list++], std::vector(items, passes));
  }
}

}  // namespace
}  // namespace troupe::cpu
