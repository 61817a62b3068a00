#include "actors/worker/exchanges.hpp"

#include <algorithm>

#include "collective/parts.hpp"

namespace troupe::actors {
namespace {

using collective::Communicator;
using collective::part_of;
using Parts = std::span<const Exchange::Part>;

/// Cuts parts into runs in which no rank is the first owner of two, since a collective takes one part a rank.
std::vector<Parts> in_layers(Parts parts, const ShardRoutes& routes, int ranks) {
  std::vector<Parts> layers;
  std::vector<bool> taken(ranks);
  std::size_t begin = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (taken[routes.owners[parts[i].shard].first]) {
      layers.push_back(parts.subspan(begin, i - begin));
      begin = i;
      taken.assign(ranks, false);
    }
    taken[routes.owners[parts[i].shard].first] = true;
  }
  layers.push_back(parts.subspan(begin));
  return layers;
}

/// The stretch of the data that a layer covers, and each rank's part of that.
std::pair<std::span<float>, std::vector<Range>> by_rank(Parts layer, std::span<float> data, const ShardRoutes& routes,
                                                        int ranks) {
  const Range all{layer.front().place.begin, layer.back().place.end};
  std::vector<Range> places(ranks);
  for (const Exchange::Part& part : layer) {
    places[routes.owners[part.shard].first] = {part.place.begin - all.begin, part.place.end - all.begin};
  }
  return {part_of(data, all), std::move(places)};
}

std::span<float> sum_of(const Exchange::Part& part, const ShardRoutes& routes, int k = 0) {
  return routes.sums[part.shard][k].subspan(part.offset, part.place.size());
}

void scatter_sums(Communicator& communicator, const ShardRoutes& routes, Parts layer, std::span<float> data) {
  auto [stretch, places] = by_rank(layer, data, routes, communicator.size());
  const bool rounds = routes.rounds_to_bf16 && layer.front().shard != routes.common();
  collective::reduce_scatter(communicator, stretch, std::move(places), rounds ? std::ssize(stretch) : 0);
}

void pass_to_other_owners(Communicator& communicator, const ShardRoutes& routes, Parts parts) {
  std::vector<Communicator::Transfer> sends;
  std::vector<Communicator::Transfer> receives;
  for (const Exchange::Part& part : parts) {
    const auto [first, second] = routes.owners[part.shard];
    if (part.shard == routes.common()) {
      std::vector<Range> places(communicator.size());
      places[first] = {0, part.place.size()};
      communicator.all_gather(sum_of(part, routes), std::move(places));
    }
    if (first == communicator.rank() && second >= 0) sends.push_back({second, sum_of(part, routes)});
    if (second == communicator.rank()) receives.push_back({first, sum_of(part, routes)});
  }
  if (!sends.empty() || !receives.empty()) communicator.all_to_all(std::move(sends), std::move(receives));
}

/// A fold would overwrite a sum with the term and add that to the one before, so the term goes straight there.
void fold_in(Communicator& communicator, const ShardRoutes& routes, const Exchange::Part& part,
             std::span<const float> term, const collective::Fold& fold) {
  if (fold.merges.empty()) return communicator.copy(sum_of(part, routes, fold.buffer), term);
  for (const auto& [into, from] : fold.merges) {
    communicator.add(sum_of(part, routes, into), from == fold.buffer ? term : sum_of(part, routes, from));
  }
}

/// For the floats from `begin` on of each part of a layer, as many as there is scratch memory for.
void fold_slices(Communicator& communicator, const ShardRoutes& routes, Parts layer, std::span<float> data,
                 const Round& round, std::span<const collective::Fold> folds, Range slice) {
  const int self = communicator.rank();
  std::vector<Communicator::Transfer> sends;
  std::vector<Communicator::Transfer> receives;
  std::optional<Exchange::Part> own;
  for (Exchange::Part part : layer) {
    part.place = overlap(part.place, {part.place.begin + slice.begin, part.place.begin + slice.end});
    part.offset += slice.begin;
    if (part.place.size() <= 0) continue;
    const int owner = routes.owners[part.shard].first;
    if (owner == self) own = part;
    if (owner != self && round.micro_batch_of(self)) sends.push_back({owner, part_of(data, part.place)});
  }
  std::vector<std::span<float>> terms;
  const std::span<float> scratch = own ? communicator.scratch(communicator.size() * slice.size()) : std::span<float>();
  for (std::size_t i = 0; own && i < round.ranks.size(); ++i) {
    const int rank = round.ranks[i];
    terms.push_back(rank == self ? part_of(data, own->place) : scratch.subspan(i * slice.size(), own->place.size()));
    if (rank != self) receives.push_back({rank, terms.back()});
  }
  if (!sends.empty() || !receives.empty()) communicator.all_to_all(std::move(sends), std::move(receives));
  for (std::size_t i = 0; i < terms.size(); ++i) fold_in(communicator, routes, *own, terms[i], folds[i]);
}

}  // namespace

void gather_weights(Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange) {
  const int ranks = communicator.size();
  for (const Parts layer : in_layers(exchange.parts, routes, ranks)) {
    const bool all_have_it = std::ranges::all_of(
        layer, [&](const Exchange::Part& part) { return ranks == (routes.owners[part.shard].second < 0 ? 1 : 2); });
    for (const Exchange::Part& part : layer) {
      if (!all_have_it && routes.owners[part.shard].first != communicator.rank()) continue;
      communicator.copy(part_of(exchange.data, part.place), part.weights);
    }
    if (all_have_it) continue;
    auto [stretch, places] = by_rank(layer, exchange.data, routes, ranks);
    communicator.all_gather(stretch, std::move(places));
  }
}

void reduce_in_place(Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange) {
  for (const Parts layer : in_layers(exchange.parts, routes, communicator.size())) {
    scatter_sums(communicator, routes, layer, exchange.data);
  }
  pass_to_other_owners(communicator, routes, exchange.parts);
}

void reduce_round(Communicator& communicator, const ShardRoutes& routes, const Exchange& exchange, const Round& round,
                  std::span<const collective::Fold> folds) {
  const std::int64_t slice =
      std::min(routes.largest, collective::most_scratch / communicator.size() / Replica::block * Replica::block);
  for (const Parts layer : in_layers(exchange.parts, routes, communicator.size())) {
    if (!folds.empty()) {
      const std::int64_t longest =
          std::ranges::max(layer, {}, [](const auto& part) { return part.place.size(); }).place.size();
      for (std::int64_t begin = 0; begin < longest; begin += slice) {
        fold_slices(communicator, routes, layer, exchange.data, round, folds, {begin, begin + slice});
      }
      continue;
    }
    scatter_sums(communicator, routes, layer, exchange.data);
    for (const Exchange::Part& part : layer) {
      if (routes.owners[part.shard].first != communicator.rank()) continue;
      const std::span<float> term = part_of(exchange.data, part.place);
      round.first == 0 ? communicator.copy(sum_of(part, routes), term) : communicator.add(sum_of(part, routes), term);
    }
  }
  if (round.last) pass_to_other_owners(communicator, routes, exchange.parts);
}

}  // namespace troupe::actors
