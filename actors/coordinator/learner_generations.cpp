// A new generation: all halt and report their versions, the best state is chosen, and the group forms around it.

#include <fmt/format.h>

#include <algorithm>

#include "actors/coordinator/learner.hpp"
#include "collective/communicator.hpp"

namespace troupe::actors {

using State = Status::State;

void Learner::regroup() {
  if (awaits_first_workers() && group_.ranks.empty()) return;
  ++generation_.count;
  group_ = {.phase = members_.empty() ? Phase::halted : Phase::halting};
  still_for_ = {};
  saves_.halted();
  if (stopping_ || recovering_) options_.metrics.send(StateChanged{stopping_ ? State::stopping : State::recovering});

  for (const auto& [id, member] : members_) group_.ranks.push_back(id);
  std::ranges::sort(group_.ranks, {},
                    [&](MemberId id) { return std::pair(members_.at(id).departing, members_.at(id).slot); });
  const bool may_form = !stopping_ && (size() > 1 || sharding_.has_owners());
  for (int rank = 0; rank < size(); ++rank) {
    Member& member = at_rank(rank);
    member.rank = rank;
    member.report.reset();
    member.address.send(Halt{generation_, step_, rank == 0 && may_form});
  }
  advance();
}

/// Nobody has been told a rank yet, so when many are lost together the others need to be halted only once.
void Learner::close_ranks(int gap, bool reported) {
  group_.ranks.erase(group_.ranks.begin() + gap);
  group_.reports -= reported ? 1 : 0;
  for (int rank = gap; rank < size(); ++rank) at_rank(rank).rank = rank;
  if (recovering_ && !stopping_) options_.metrics.send(StateChanged{State::recovering});
  if (group_.reports == group_.ranks.size()) group_.phase = Phase::halted;
  advance();
}

void Learner::hear(Member& member, Halted halted) {
  if (!member.report) ++group_.reports;
  member.report = std::move(halted);
  if (group_.reports == group_.ranks.size()) group_.phase = Phase::halted;
  advance();
}

/// Also fills in the log, if the chosen state is ahead of it.
void Learner::find_origin() {
  std::vector<const Halted*> reports;
  reports.reserve(group_.ranks.size());
  for (const MemberId id : group_.ranks) reports.push_back(&*members_.at(id).report);
  const Step reach = owes_evaluation() ? step_ : run_.schedule.next_evaluation(step_);
  group_.origin = choose_origin(reports, shard_count(), {step_, reach, saves_.newest(), committed_});
  const Origin& origin = group_.origin.value;
  group_.holders = origin.holders;
  if (origin.source == Form::Source::members) committed_ = origin.version;

  for (const Halted* const report : reports) {
    if (report->holding.version != origin.version) continue;
    std::vector<StepRecord> missing = report->records;
    std::erase_if(missing, [&](const StepRecord& record) { return record.step <= step_; });
    if (!missing.empty() && missing.front().step == step_ + 1) log({std::move(missing)});
  }
  place_shards();
}

void Learner::place_shards() {
  std::map<std::string, int> machines;
  std::vector<Host> hosts;
  for (const MemberId id : group_.ranks) {
    const Member& member = members_.at(id);
    const int machine = machines.try_emplace(member.host, machines.size()).first->second;
    hosts.push_back({machine, member.departing ? Capacity{.share = 0} : member.capacity});
  }
  group_.placement = place(shard_sizes_, hosts, group_.holders, sharding_);
  lacks_memory_ = !group_.placement;
}

bool Learner::only_leavers_hold() const {
  return std::ranges::any_of(group_.holders, [&](const std::vector<int>& ranks) { return departs(ranks.front()); });
}

LearnerState::WhileHalted Learner::halted_state() const {
  const Origin& origin = group_.origin.value;
  const Step step = origin.version.step;
  const bool survivors_may_come = !options_.quorum.local && step < step_;
  const auto sends_save = [&](MemberId id) { return members_.at(id).departing && saves_.comes_from(id); };
  return {.expects_workers = awaits_first_workers() || (gathering_ && survivors_may_come),
          .stopping = stopping_.has_value(),
          .short_of_workers = short_of_workers(),
          .has_leavers = size() > 0 && departs(size() - 1),
          .needs_handover = only_leavers_hold() && step > saves_.newest(),
          .needs_save = pausing() || saves_.goes_beyond(step) || std::ranges::any_of(group_.ranks, sends_save),
          .needs_checkpoint = origin.source == Form::Source::checkpoint && !saves_.has_loaded()};
}

void Learner::release_leavers() {
  for (; size() > 0 && departs(size() - 1); group_.ranks.pop_back(), --group_.reports) {
    options_.membership.send(Release{group_.ranks.back()});
    members_.erase(group_.ranks.back());
  }
}

void Learner::form() {
  const auto& [origin, reason] = group_.origin;
  const Step step = origin.version.step;
  if (step < step_) {
    evaluation_.reset();
    skipped_in_a_row_ = 0;
    saves_.rewound();
  }
  step_ = group_.assigned = step;
  early_stopping_.rewind(step);
  best_.rewind(step);
  options_.metrics.send(Began{step, std::exchange(recovering_, false), reason, describe_exposure()});
  const bool in_rounds = sharding_.strategy == Job::Strategy::fully_sharded;
  group_.balancer.emplace(run_.schedule.timeline().micro_batches(Step{1}), size(), in_rounds);
  announce_assignment(false);
  group_.phase = Phase::training;

  const bool loads = origin.source == Form::Source::checkpoint;
  committed_ = loads ? Version{generation_, step} : origin.version;
  send_form({.generation = generation_,
             .size = size(),
             .rendezvous = at_rank(0).report->rendezvous,
             .ticket = environment().secret(),
             .version = committed_,
             .source = origin.source,
             .placement = group_.placement.value(),
             .checkpoint = loads ? saves_.take_loaded() : "",
             .uniform = is_uniform()});
}

/// Each shard of a checkpoint is read once, by one of its owners. From there it moves as any other does.
void Learner::send_form(Form order) {
  const Holders owners = holders_under(order.placement, shard_count(), size());
  std::vector<std::vector<int>> fetched(size());
  if (order.source == Form::Source::seed) group_.holders = owners;
  if (order.source == Form::Source::checkpoint) {
    for (int shard = 0; const int reader : share_out(shard_sizes_, owners)) {
      group_.holders.push_back({reader});
      fetched[reader].push_back(shard++);
    }
  }
  std::vector<std::vector<Move>> moves(size());
  const std::vector<Move> all = plan_moves(shard_sizes_, group_.holders, owners);
  for (const Move& move : all) {
    for (const int rank : {move.from, move.to}) moves[rank].push_back(move);
  }
  if (shard_sizes_.empty() && !all.empty()) std::ranges::fill(moves, std::vector{all.front()});

  for (; order.rank < size(); ++order.rank) {
    if (order.rank > 0) order.parent = at_rank(collective::parent_of(order.rank)).report->address;
    order.fetched = std::move(fetched[order.rank]);
    order.moves = std::move(moves[order.rank]);
    at_rank(order.rank).address.send(order);
  }
}

std::string Learner::describe_exposure() const {
  if (sharding_.copies < 2 || staying() < 2) return "";
  const auto host_of = [&](int rank) { return members_.at(group_.ranks[rank]).host; };
  const auto has_no_twin = [](const Owners& owners) { return owners.second < 0; };
  const auto is_on_one_machine = [&](const Owners& owners) { return host_of(owners.first) == host_of(owners.second); };
  const std::vector<Owners>& placement = group_.placement.value();
  if (const auto count = std::ranges::count_if(placement, has_no_twin)) {
    return fmt::format("{} of {} shards have only one owner, since the workers lack the memory for more", count,
                       placement.size());
  }
  bool has_several_machines = false;
  for (int rank = 1; rank < staying(); ++rank) has_several_machines |= host_of(rank) != host_of(0);
  const auto count = has_several_machines ? std::ranges::count_if(placement, is_on_one_machine) : 0;
  if (count == 0) return "";
  return fmt::format("{} of {} shards have both owners on one machine, since the others lack the memory for more",
                     count, placement.size());
}

/// Devices of different kinds round an update differently, so their copies drift apart and stay so.
bool Learner::is_uniform() const {
  return std::ranges::all_of(group_.ranks, [&](MemberId id) {
    const Member& member = members_.at(id);
    const bool inherits = group_.origin.value.source == Form::Source::members;
    return member.arithmetic == members_.at(group_.ranks.front()).arithmetic && (member.report->uniform || !inherits);
  });
}

}  // namespace troupe::actors
