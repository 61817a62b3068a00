// A new generation: all halt and report their versions, the best state is chosen, and the group forms around it.

#include <algorithm>

#include "actors/coordinator/learner.hpp"
#include "collective/communicator.hpp"

namespace troupe::actors {

using State = Status::State;

void Learner::regroup() {
  if (awaits_first_workers() && group_.ranks.empty()) return;
  ++generation_.count;
  group_ = {};
  still_for_ = {};
  saves_.halted();
  if (stopping_ || recovering_) options_.metrics.send(StateChanged{stopping_ ? State::stopping : State::recovering});

  for (const auto& [id, member] : members_) group_.ranks.push_back(id);
  std::ranges::sort(group_.ranks, {},
                    [&](MemberId id) { return std::pair(members_.at(id).departing, members_.at(id).slot); });
  const bool may_form = has_owners() ? size() > 1 : !stopping_ && staying() > 1;
  for (int rank = 0; rank < size(); ++rank) {
    Member& member = at_rank(rank);
    member.rank = rank;
    member.report.reset();
    member.address.send(Halt{generation_, step_, rank == 0 && may_form});
  }
  decide();
}

/// Nobody has been told a rank yet, so when many are lost together the others need to be halted only once.
void Learner::close_ranks(int gap, bool reported) {
  group_.ranks.erase(group_.ranks.begin() + gap);
  group_.reports -= reported ? 1 : 0;
  for (int rank = gap; rank < size(); ++rank) at_rank(rank).rank = rank;
  if (recovering_ && !stopping_) options_.metrics.send(StateChanged{State::recovering});
  decide();
}

void Learner::hear(Member& member, Halted halted) {
  if (!member.report) ++group_.reports;
  member.report = std::move(halted);
  decide();
}

/// Called again whenever what it returned to wait for has come.
void Learner::decide() {
  if (awaits_reports()) return;
  if (std::ssize(members_) > size()) return regroup();
  if (scoring_) return;
  const Decision<Origin> origin = find_origin();
  const bool survivors_may_come = !options_.quorum.local && origin.value.step < step_;
  if (awaits_first_workers() || (gathering_ && survivors_may_come)) return;
  gathering_ = false;

  const bool pausing = stopping_ || staying() < options_.quorum.min_workers;
  if (needs_handover(origin.value, pausing)) {
    group_.handing_over = true;
    return send_form(origin.value, "");
  }
  if (rescue(origin.value, pausing)) return;
  if (stopping_) return end_early(origin.value);
  if (size() > 0 && at_rank(size() - 1).departing) {
    for (; size() > 0 && at_rank(size() - 1).departing; group_.ranks.pop_back(), --group_.reports) {
      options_.membership.send(Release{group_.ranks.back()});
      members_.erase(group_.ranks.back());
    }
    return decide();
  }
  if (pausing) return options_.metrics.send(StateChanged{State::waiting});
  if (origin.value.source != Form::Source::checkpoint) return form(origin, "");
  if (const auto parcel = saves_.take_loaded()) form(origin, *parcel);
}

/// Also fills in the log, if the chosen state is ahead of it.
Decision<Origin> Learner::find_origin() {
  std::vector<const Halted*> reports;
  reports.reserve(group_.ranks.size());
  for (const MemberId id : group_.ranks) reports.push_back(&*members_.at(id).report);
  const Step reach = owes_evaluation() ? step_ : run_.schedule.next_evaluation(step_);
  Decision<Origin> origin = choose_origin(reports, {step_, reach, saves_.newest()});

  for (const Halted* const report : reports) {
    if (report->version != Version{origin.value.generation, origin.value.step}) continue;
    std::vector<StepRecord> missing = report->records;
    std::erase_if(missing, [&](const StepRecord& record) { return record.step <= step_; });
    if (!missing.empty() && missing.front().step == step_ + 1) log({std::move(missing)});
  }
  return origin;
}

/// Whether owners must first pass their slices on: because they are leaving, or so that one worker can save them all.
bool Learner::needs_handover(const Origin& origin, bool pausing) {
  if (!has_owners() || origin.holders.empty() || origin.step <= saves_.newest()) return false;
  if (origin.source == Form::Source::owners) return pausing || at_rank(origin.holders.back()).departing;
  return !pausing && at_rank(origin.holders.front()).departing && !at_rank(0).departing;
}

/// Saves a state that would otherwise be at risk, and says whether there is a save to wait for.
bool Learner::rescue(const Origin& origin, bool pausing) {
  const bool leaving = !origin.holders.empty() && (stopping_ || at_rank(origin.holders.front()).departing);
  const bool at_risk = leaving || (pausing && !origin.holders.empty());
  if (saves_.busy()) {
    const auto sends_it = [&](MemberId id) { return members_.at(id).departing && saves_.comes_from(id); };
    return pausing || at_risk || saves_.goes_beyond(origin.step) || std::ranges::any_of(group_.ranks, sends_it);
  }
  const auto occasion = leaving ? Saves::Occasion::rescue : Saves::Occasion::pause;
  if (at_risk && saves_.due_as(occasion, origin.step)) save(occasion, origin.step, origin.holders.front());
  return saves_.busy();
}

void Learner::form(const Decision<Origin>& origin, const std::string& parcel) {
  const Step step = origin.value.step;
  if (step < step_) {
    evaluation_.reset();
    skipped_in_a_row_ = 0;
    saves_.allow_another_try();
  }
  step_ = group_.assigned = step;
  early_stopping_.rewind(step);
  best_.rewind(step);
  options_.metrics.send(Began{step, std::exchange(recovering_, false), origin.reason});
  group_.balancer.emplace(run_.schedule.timeline().micro_batches(Step{1}), size());
  announce_assignment(false);
  send_form(origin.value, parcel);
  proceed();
}

void Learner::send_form(const Origin& origin, const std::string& parcel) {
  group_.formed = true;
  group_.holders = origin.holders;
  Form order{.generation = generation_,
             .size = size(),
             .rendezvous = at_rank(0).report->rendezvous,
             .ticket = environment().secret(),
             .step = origin.step,
             .source = origin.source,
             .parcel = parcel};
  if (origin.source == Form::Source::checkpoint) order.root = 0;
  if (origin.source == Form::Source::member && std::ssize(origin.holders) < size()) order.root = origin.holders.front();
  for (; order.rank < size(); ++order.rank) {
    if (order.rank > 0) order.parent = at_rank(collective::parent_of(order.rank)).report->address;
    order.holds = std::ranges::binary_search(origin.holders, order.rank);
    at_rank(order.rank).address.send(order);
  }
}

/// After a handover, one worker has the whole state, which can be saved or copied as under any strategy.
void Learner::hear(const Member& /*member*/, const Installed& /*installed*/) {
  if (group_.handing_over) regroup();
}

}  // namespace troupe::actors
