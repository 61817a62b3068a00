// A new generation: all halt and report their versions, the best state is chosen, and the group forms around it.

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
  const bool may_form = has_owners() ? size() > 1 : !stopping_ && staying() > 1;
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
  const Decision<Origin>& origin = group_.origin = choose_origin(reports, {step_, reach, saves_.newest()});

  for (const Halted* const report : reports) {
    if (report->version != Version{origin.value.generation, origin.value.step}) continue;
    std::vector<StepRecord> missing = report->records;
    std::erase_if(missing, [&](const StepRecord& record) { return record.step <= step_; });
    if (!missing.empty() && missing.front().step == step_ + 1) log({std::move(missing)});
  }
}

LearnerState::WhileHalted Learner::halted_state() const {
  const Origin& origin = group_.origin.value;
  const std::vector<int>& holders = origin.holders;
  const bool survivors_may_come = !options_.quorum.local && origin.step < step_;
  const bool unsaved = !holders.empty() && origin.step > saves_.newest();
  const bool owners_go =
      unsaved && (origin.source == Form::Source::owners ? pausing() || departs(holders.back())
                                                        : !pausing() && departs(holders.front()) && !departs(0));
  const auto sends_save = [&](MemberId id) { return members_.at(id).departing && saves_.comes_from(id); };
  return {.expects_workers = awaits_first_workers() || (gathering_ && survivors_may_come),
          .stopping = stopping_.has_value(),
          .short_of_workers = staying() < options_.quorum.min_workers,
          .has_leavers = size() > 0 && departs(size() - 1),
          .needs_handover = has_owners() && owners_go,
          .needs_save = pausing() || (!holders.empty() && departs(holders.front())) ||
                        saves_.goes_beyond(origin.step) || std::ranges::any_of(group_.ranks, sends_save),
          .needs_checkpoint = origin.source == Form::Source::checkpoint && !saves_.has_loaded()};
}

/// The save of a state that would otherwise be at risk.
std::optional<Saves::Occasion> Learner::due_rescue() const {
  const Origin& origin = group_.origin.value;
  if (origin.holders.empty()) return std::nullopt;
  const bool leaving = stopping_ || departs(origin.holders.front());
  const auto occasion = leaving ? Saves::Occasion::rescue : Saves::Occasion::pause;
  return (leaving || pausing()) && saves_.due_as(occasion, origin.step) ? std::optional(occasion) : std::nullopt;
}

void Learner::release_leavers() {
  for (; size() > 0 && departs(size() - 1); group_.ranks.pop_back(), --group_.reports) {
    options_.membership.send(Release{group_.ranks.back()});
    members_.erase(group_.ranks.back());
  }
}

void Learner::form() {
  const Decision<Origin>& origin = group_.origin;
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
  group_.phase = Phase::training;
  send_form(origin.value.source == Form::Source::checkpoint ? saves_.take_loaded() : "");
}

void Learner::send_form(const std::string& parcel) {
  const Origin& origin = group_.origin.value;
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
  if (group_.phase == Phase::handing_over) regroup();
}

}  // namespace troupe::actors
