#pragma once

// Who owns which shard, and how it gets there, as pure functions. `sizes` leaves out the common shard.

#include <optional>
#include <span>

#include "actors/messages.hpp"

namespace troupe::actors {

/// For each shard, the common one last, some ranks in rising order.
using Holders = std::vector<std::vector<int>>;

/// What placement knows of a rank.
struct Host {
  int machine = 0;
  Capacity capacity;
};

/// Gives each shard its owners: on different machines where there are several, evenly, and among those that hold it
/// already, if `holders` is not empty. A second owner is left out where none has the capacity. Nothing if a first is.
std::optional<std::vector<Owners>> place(std::span<const std::int64_t> sizes, std::span<const Host> hosts,
                                         const Holders& holders, const Job::Sharding& sharding);

/// Who holds what once a step is committed. An empty placement has all ranks own all of so many shards.
Holders holders_under(std::span<const Owners> placement, int shards, int ranks);

/// One of the holders of each shard, such that each has about as much to read or write.
std::vector<int> share_out(std::span<const std::int64_t> sizes, const Holders& holders);

/// What gives all `owners` their shards. Whoever has received one passes it on, so the number that have it doubles with
/// each hop, and no rank sends or receives much more than the whole state.
std::vector<Move> plan_moves(std::span<const std::int64_t> sizes, const Holders& holders, const Holders& owners);

}  // namespace troupe::actors
