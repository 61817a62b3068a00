// A save: the holders of the state share its shards out, copy them at one step, and show that their copies are equal.

#include <fmt/format.h>

#include "actors/coordinator/learner.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {

std::optional<Saves::Occasion> Learner::due_save() const {
  using enum Saves::Occasion;
  if (formed()) {
    if (const auto due = saves_.due_at_pause(step_, evaluation_, at_end()); due && group_.assigned == step_) return due;
    return group_.has_committed && !at_end() && saves_.due_by_clock(step_) ? std::optional(clock) : std::nullopt;
  }
  const Saves::Occasion occasion = stopping_ || only_leavers_hold() ? rescue : pause;
  const bool at_risk = pausing() && !group_.holders.empty();
  return at_risk && saves_.due_as(occasion, group_.origin.value.version.step) ? std::optional(occasion) : std::nullopt;
}

void Learner::save(Saves::Occasion occasion) {
  std::map<int, std::vector<int>> shards_of;  // Who has nothing to send still answers with its digests.
  for (int shard = 0; const int sender : share_out(shard_sizes_, group_.holders)) {
    for (const int holder : group_.holders[shard]) shards_of.try_emplace(holder);
    shards_of[sender].push_back(shard++);
  }
  std::vector<MemberId> senders;
  for (const auto& [rank, shards] : shards_of) {
    if (!shards.empty()) senders.push_back(group_.ranks[rank]);
  }
  Snapshot order{generation_, saves_.begin(occasion, formed() ? step_ : committed_.step, std::move(senders))};
  if (!formed()) {
    order.version = committed_;
  } else if (size() > 1 || sharding_.has_owners()) {
    order.after =
        std::min(step_ + 1, group_.assigned);  // Some may have begun the next step, and none can have ended it.
  }
  group_.snapshots_awaited = shards_of.size();
  for (auto& [rank, shards] : shards_of) {
    order.part = static_cast<std::int64_t>(group_.ranks[rank]);
    order.shards = std::move(shards);
    at_rank(rank).address.send(order);
  }
}

void Learner::hear(const Member& member, Snapped snapped) {
  group_.snapshots[member.rank] = std::move(snapped.digests);
  if (group_.snapshots.size() < group_.snapshots_awaited) return;
  expect_equal_copies(std::exchange(group_.snapshots, {}), snapped.step);
  saves_.snapped(snapped.step, evaluation_, early_stopping_.stopping_state(snapped.step));
}

void Learner::expect_equal_copies(const std::map<int, std::vector<ShardDigest>>& digests, Step step) {
  const auto ranks = find_divergence(digests);
  if (!ranks) return;
  const Member& one = at_rank(ranks->first);
  const Member& other = at_rank(ranks->second);
  throw Error(fmt::format(
      "worker {} (on {}) and worker {} (on {}) differ in the state of step {}, which they both hold, so one of their "
      "devices may compute wrongly. That state was not saved; the same command goes on from step {}",
      one.slot.number, one.host, other.slot.number, other.host, step.number, saves_.newest().number));
}

void Learner::on(const SaveEnded& ended) {
  const auto occasion = saves_.ended(ended);
  if (occasion == Saves::Occasion::end) {
    if (!ended.fault.empty()) return finish({Outcome::Code::failed, "the final save failed: " + ended.fault});
    return finish({Outcome::Code::finished, summary()});
  }
  if (occasion == Saves::Occasion::best && !ended.fault.empty()) {
    return finish({Outcome::Code::failed, "the best model so far could not be saved: " + ended.fault});
  }
  advance();
}

void Learner::on(const Loaded& loaded) {
  saves_.loaded(loaded);
  if (!formed()) advance();
}

}  // namespace troupe::actors
