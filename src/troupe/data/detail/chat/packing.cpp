#include "troupe/data/detail/chat/packing.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "troupe/core/detail/permutation.hpp"

namespace troupe::detail {
namespace {

/// Best fit wastes least if the largest items come first. Sorting all of them would leave each row with items of one
/// size, and with neighbours from the file. So they are shuffled, and sorted only a few rows' worth at a time.
std::vector<std::int64_t> packing_order(std::span<const std::int64_t> sizes, std::int64_t capacity) {
  constexpr std::int64_t rows_at_a_time = 32;
  std::vector<std::int64_t> order(sizes.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) order[i] = shuffled(derive(0, "pack"), std::ssize(order), i);
  for (auto begin = order.begin(); begin != order.end();) {
    auto end = begin;
    for (std::int64_t total = 0; end != order.end() && total < rows_at_a_time * capacity;) total += sizes[*end++];
    std::ranges::stable_sort(begin, end, std::greater(), [&](std::int64_t item) { return sizes[item]; });
    begin = end;
  }
  return order;
}

}  // namespace

Packing one_in_each_row(std::int64_t items) {
  Packing packing{std::vector<std::int64_t>(items), std::vector<std::int64_t>(items + 1)};
  std::iota(packing.items.begin(), packing.items.end(), 0);
  std::iota(packing.begins.begin(), packing.begins.end(), 0);
  return packing;
}

Packing pack_best_fit(std::span<const std::int64_t> sizes, std::int64_t capacity) {
  std::vector<std::int64_t> row_of(sizes.size());
  std::set<std::pair<std::int64_t, std::int64_t>> rooms;  // Of each row, with its number.
  for (const std::int64_t item : packing_order(sizes, capacity)) {
    const auto tightest = rooms.lower_bound({sizes[item], 0});
    const auto [room, row] = tightest != rooms.end() ? rooms.extract(tightest).value()
                                                     : std::pair<std::int64_t, std::int64_t>(capacity, rooms.size());
    rooms.emplace(room - sizes[item], row);
    row_of[item] = row;
  }

  Packing packing{one_in_each_row(std::ssize(sizes)).items, std::vector<std::int64_t>(rooms.size() + 1)};
  std::ranges::stable_sort(packing.items, {}, [&](std::int64_t item) { return row_of[item]; });
  for (const std::int64_t row : row_of) ++packing.begins[row + 1];
  std::partial_sum(packing.begins.begin(), packing.begins.end(), packing.begins.begin());
  return packing;
}

}  // namespace troupe::detail
