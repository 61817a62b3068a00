#include "actors/coordinator/placement.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace troupe::actors {
namespace {

constexpr int nobody = -1;

/// A turn's moves are one operation, after which a worker shows progress.
constexpr int shards_a_turn = 32;

class Placing {
 public:
  Placing(std::span<const std::int64_t> sizes, std::span<const Host> hosts)
      : sizes_(sizes),
        hosts_(hosts),
        all_(hosts.size()),
        loads_(hosts.size()),
        owners_(sizes.size(), {nobody, nobody}) {
    std::iota(all_.begin(), all_.end(), 0);
    total_ = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
  }

  /// Gives each shard one more owner, where there is room, and says whether all have a first.
  bool add_copy(const Holders& holders) {
    std::vector<int> open;
    for (int shard = 0; shard < std::ssize(sizes_); ++shard) {
      const int holder = holders.empty() ? nobody : best_among(holders[shard], shard);
      const bool is_as_safe =
          holder != nobody && (is_apart(holder, shard) || !is_apart(best_among(all_, shard), shard));
      is_as_safe ? give(shard, holder) : open.push_back(shard);
    }
    std::ranges::stable_sort(open, std::greater(), [&](int shard) { return sizes_[shard] / grain(); });
    for (const int shard : open) give(shard, best_among(all_, shard));
    return std::ranges::none_of(owners_, [](const Owners& owners) { return owners.first == nobody; });
  }

  /// Moves shards from those who have most to those who have least, for as long as that makes them more even.
  void even_out() {
    // The golden ratio spreads what a newcomer gets over the whole model, and so over all buckets.
    std::vector<int> scattered(sizes_.size());
    std::iota(scattered.begin(), scattered.end(), 0);
    std::ranges::sort(scattered, {}, [](int shard) { return static_cast<std::uint32_t>(shard) * 2654435769U; });
    for (std::vector<int> takers = all_; !takers.empty();) {
      const auto taker = std::ranges::min_element(takers, {}, [&](int rank) { return loads_[rank]; });
      if (!take_one(*taker, scattered)) takers.erase(taker);
    }
  }

  /// With first and second swapped where that shares the first's work out more evenly.
  std::vector<Owners> owners() && {
    std::vector<std::int64_t> leading(hosts_.size());
    for (std::size_t shard = 0; Owners& each : owners_) {
      if (each.second != nobody && leading[each.second] < leading[each.first]) std::swap(each.first, each.second);
      leading[each.first] += sizes_[shard++];
    }
    return std::move(owners_);
  }

 private:
  /// Shards within this of each other count as equal, and so stay in their order, which makes neighbours alternate.
  std::int64_t grain() const { return std::max<std::int64_t>(3 * total_ / std::ssize(sizes_) / 2, 1); }

  bool has_room(int rank, int shard) const {
    return static_cast<double>(loads_[rank] + sizes_[shard]) <=
           hosts_[rank].capacity.share * static_cast<double>(total_);
  }

  bool are_apart(int one, int other) const {
    return one != nobody && (other == nobody || hosts_[one].machine != hosts_[other].machine);
  }
  bool is_apart(int rank, int shard) const { return are_apart(rank, owners_[shard].first); }

  int best_among(std::span<const int> ranks, int shard) const {
    int best = nobody;
    const auto cost = [&](int rank) { return std::pair(!is_apart(rank, shard), loads_[rank]); };
    for (const int rank : ranks) {
      if (!owners_[shard].has(rank) && has_room(rank, shard) && (best == nobody || cost(rank) < cost(best)))
        best = rank;
    }
    return best;
  }

  void give(int shard, int rank) {
    if (rank == nobody) return;
    (owners_[shard].first == nobody ? owners_[shard].first : owners_[shard].second) = rank;
    loads_[rank] += sizes_[shard];
  }

  bool take_one(int taker, std::span<const int> shards) {
    int* best = nullptr;
    std::int64_t size = 0;
    for (const int shard : shards) {
      Owners& each = owners_[shard];
      if (each.has(taker) || !has_room(taker, shard)) continue;
      for (const auto& [giver, other] : {std::pair(&each.first, each.second), {&each.second, each.first}}) {
        if (*giver == nobody || loads_[*giver] - loads_[taker] <= sizes_[shard] + (sizes_[shard] / 8)) continue;
        if (are_apart(*giver, other) && !are_apart(taker, other)) continue;
        if (best == nullptr || loads_[*giver] > loads_[*best]) best = giver, size = sizes_[shard];
      }
    }
    if (best == nullptr) return false;
    loads_[std::exchange(*best, taker)] -= size;
    loads_[taker] += size;
    return true;
  }

  std::span<const std::int64_t> sizes_;
  std::span<const Host> hosts_;
  std::vector<int> all_;
  std::int64_t total_ = 0;
  std::vector<std::int64_t> loads_;
  std::vector<Owners> owners_;
};

std::optional<std::vector<Owners>> place_each(std::span<const std::int64_t> sizes, std::span<const Host> hosts,
                                              const Holders& holders, int copies) {
  Placing placing(sizes, hosts);
  if (!placing.add_copy(holders)) return std::nullopt;
  if (copies > 1) placing.add_copy(holders);
  placing.even_out();
  return std::move(placing).owners();
}

bool leaves_room_for_sums(std::span<const Owners> placement, std::span<const std::int64_t> sizes,
                          std::span<const Host> hosts) {
  const auto total = static_cast<double>(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}));
  std::vector<double> loads(hosts.size());
  for (std::size_t shard = 0; const auto& [first, second] : placement) {
    const auto size = static_cast<double>(sizes[shard++]);
    loads[first] += size * (1 + hosts[first].capacity.sums);
    if (second != nobody) loads[second] += size;
  }
  return std::ranges::equal(loads, hosts,
                            [&](double load, const Host& host) { return load <= host.capacity.share * total; });
}

/// Who is first is settled last. If that overfills a worker, each is given only as much as it could be first in.
std::optional<std::vector<Owners>> place_with_sums(std::span<const std::int64_t> sizes, std::span<const Host> hosts,
                                                   const Holders& holders, int copies) {
  auto placement = place_each(sizes, hosts, holders, copies);
  if (!placement || leaves_room_for_sums(*placement, sizes, hosts)) return placement;
  std::vector<Host> smaller(hosts.begin(), hosts.end());
  for (Host& host : smaller) host.capacity.share /= 1 + host.capacity.sums;
  return place_each(sizes, smaller, holders, copies);
}

}  // namespace

std::optional<std::vector<Owners>> place(std::span<const std::int64_t> sizes, std::span<const Host> hosts,
                                         const Holders& holders, const Job::Sharding& sharding) {
  if (!sharding.has_owners()) return std::vector<Owners>();
  if (sharding.strategy != Job::Strategy::central) return place_with_sums(sizes, hosts, holders, sharding.copies);
  auto one = place_each(std::array{std::int64_t{1}}, hosts, holders, sharding.copies);
  if (one) one->resize(sizes.size(), Owners(one->front()));
  return one;
}

Holders holders_under(std::span<const Owners> placement, int shards, int ranks) {
  std::vector<int> all(ranks);
  std::iota(all.begin(), all.end(), 0);
  Holders holders;
  for (const auto& [first, second] : placement) {
    holders.push_back(second == nobody ? std::vector{first}
                                       : std::vector{std::min(first, second), std::max(first, second)});
  }
  holders.resize(shards, all);
  return holders;
}

std::vector<int> share_out(std::span<const std::int64_t> sizes, const Holders& holders) {
  std::map<int, std::int64_t> loads;
  std::vector<int> chosen;
  chosen.reserve(holders.size());
  for (const std::vector<int>& ranks : holders) {
    const int rank = ranks.empty() ? nobody : std::ranges::min(ranks, {}, [&](int each) { return loads[each]; });
    if (chosen.size() < sizes.size()) loads[rank] += sizes[chosen.size()];
    chosen.push_back(rank);
  }
  return chosen;
}

std::vector<Move> plan_moves(std::span<const std::int64_t> sizes, const Holders& holders, const Holders& owners) {
  const int shards = static_cast<int>(owners.size());
  Holders lacking(shards);
  Holders sources(shards);
  for (int shard = 0; shard < shards; ++shard) {
    std::ranges::set_difference(owners[shard], holders[shard], std::back_inserter(lacking[shard]));
    if (!lacking[shard].empty()) sources[shard] = holders[shard];
  }
  const std::vector<int> source = share_out(sizes, sources);
  std::vector<Move> moves;
  for (int shard = 0; shard < shards; ++shard) {
    std::vector<int>& ranks = lacking[shard];
    if (!ranks.empty()) std::ranges::rotate(ranks, ranks.begin() + (shard % std::ssize(ranks)));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const int hop = std::bit_width(i);
      moves.push_back({shard, i == 0 ? source[shard] : ranks[i - std::bit_floor(i)], ranks[i],
                       (hop * shards) + (shard / shards_a_turn)});
    }
  }
  std::ranges::stable_sort(moves, {}, &Move::turn);
  return moves;
}

}  // namespace troupe::actors
