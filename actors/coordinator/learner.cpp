#include "actors/coordinator/learner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using State = Status::State;

/// How far ahead steps are assigned: a second's work for the fastest lone worker.
constexpr std::int64_t lead = 4096;

/// Whether two workers seem to hold the same gradient. Devices of different kinds round its norm differently.
bool agree(const StepResult& one, const StepResult& other) {
  if (one.skipped || other.skipped) return one.skipped == other.skipped;
  return std::abs(one.gradient_norm - other.gradient_norm) <= 1e-3 * one.gradient_norm;
}

}  // namespace

Learner::Learner(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox),
      run_(run),
      options_(std::move(options)),
      saves_(environment(), run, options_.checkpointer, options_.log),
      generation_{.start = run.record.starts},
      step_(run.log.step),
      furthest_(step_),
      evaluation_(run.log.evaluation),
      early_stopping_(run.stopping) {
  every(run.deadlines().tick(), [this] { tick(); });
}

// News

void Learner::on(const Joined& joined) {
  members_.emplace(joined.id, Member{joined.slot, joined.worker});
  if (!group_.formed) regroup();  // Or else `proceed` lets it in between two steps, so that no work is lost.
}

void Learner::on(const Left& left) {
  const auto member = members_.find(left.id);
  if (member == members_.end()) return;
  const bool in_group = member->second.rank >= 0;
  remove(left.id);
  if (in_group) regroup();
}

void Learner::on(const Departing& departing) {
  for (const MemberId id : departing.ids) {
    if (members_.contains(id)) members_.at(id).departing = true;
  }
  gathering_ = false;
  regroup();
}

void Learner::on(const Vacated& /*vacated*/) {
  --options_.quorum.expected;
  if (gathering_) regroup();
}

void Learner::on(const Stop& stop) {
  if (stopping_) return;
  stopping_ = stop.reason;
  saves_.allow_another_try();
  regroup();
}

void Learner::on(FromWorker from) {
  const auto found = members_.find(from.id);
  if (found == members_.end()) return;
  Member& member = found->second;
  const auto heartbeat = [&](const Heartbeat& beat) {
    if (member.rank >= 0 && beat.progress != member.heartbeat.progress) still_for_ = {};
    member.heartbeat = beat;
  };
  const auto answer = [&]<class M>(M&& message) -> decltype(hear(member, message)) {
    if (member.rank < 0 || message.generation != generation_) return;
    still_for_ = {};
    hear(member, std::forward<M>(message));
  };
  handle(std::move(from.message), Match{heartbeat, answer});
}

void Learner::on(const Evaluation& evaluation) {
  evaluation_ = evaluation;
  early_stopping_.count(evaluation);
  scoring_ = false;
  group_.formed ? proceed() : decide();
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
  group_.formed ? proceed() : decide();
}

void Learner::on(const Loaded& loaded) {
  saves_.loaded(loaded);
  if (!group_.formed) decide();
}

// A new generation: all halt and report their labels, the best state is chosen, and the group forms around it.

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
  for (int rank = 0; rank < size(); ++rank) {
    Member& member = at_rank(rank);
    member.rank = rank;
    member.report.reset();
    member.address.send(Halt{generation_, step_, rank == 0 && !stopping_ && staying() > 1});
  }
  decide();
}

void Learner::hear(Member& member, Halted halted) {
  if (!member.report) ++group_.reports;
  member.report = std::move(halted);
  decide();
}

/// Called again whenever what it returned to wait for has come.
void Learner::decide() {
  if (group_.reports < group_.ranks.size() || scoring_) return;
  const Decision<Origin> origin = find_origin();
  const bool survivors_may_come = !options_.quorum.local && origin.value.step < step_;
  if (awaits_first_workers() || (gathering_ && survivors_may_come)) return;
  gathering_ = false;

  const bool pausing = stopping_ || staying() < options_.quorum.min_workers;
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
  const Step reach = owes_evaluation() ? step_ : run_.calendar.next_evaluation(step_);
  Decision<Origin> origin = choose_origin(reports, {step_, reach, saves_.newest()});

  for (const int holder : origin.value.holders) {
    std::vector<StepRecord> missing = reports[holder]->records;
    std::erase_if(missing, [&](const StepRecord& record) { return record.step <= step_; });
    if (!missing.empty() && missing.front().step == step_ + 1) log(std::move(missing));
  }
  return origin;
}

/// Saves a state that would otherwise be at risk, and says whether there is a save to wait for.
bool Learner::rescue(const Origin& origin, bool pausing) {
  const bool at_risk = !origin.holders.empty() && (pausing || at_rank(origin.holders.front()).departing);
  if (saves_.busy()) {
    const auto sends_it = [&](MemberId id) { return members_.at(id).departing && saves_.comes_from(id); };
    return pausing || at_risk || saves_.goes_beyond(origin.step) || std::ranges::any_of(group_.ranks, sends_it);
  }
  if (at_risk && saves_.due_as_rescue(origin.step)) save(Saves::Occasion::rescue, origin.step, origin.holders.front());
  return saves_.busy();
}

void Learner::form(const Decision<Origin>& origin, const std::string& parcel) {
  const auto& [source, step, holders] = origin.value;
  if (step < step_) {
    evaluation_.reset();
    skipped_in_a_row_ = 0;
    saves_.allow_another_try();
  }
  step_ = group_.assigned = step;
  early_stopping_.rewind(step);
  group_.formed = true;
  group_.holders = holders;
  options_.metrics.send(Began{step, std::exchange(recovering_, false), origin.reason,
                              deal(run_.calendar.timeline().micro_batches(Step{1}), size()).reason});

  Form order{.generation = generation_,
             .rendezvous = at_rank(0).report->rendezvous,
             .ticket = environment().secret(),
             .step = step,
             .source = source,
             .root = holders.empty() ? 0 : holders.front(),
             .holders = holders.empty() ? std::vector{0} : holders,
             .parcel = parcel};
  for (int rank = 0; rank < size(); ++rank) order.addresses.push_back(at_rank(rank).report->address);
  for (order.rank = 0; order.rank < size(); ++order.rank) at_rank(order.rank).address.send(order);
  proceed();
}

void Learner::end_early(const Origin& origin) {
  if (origin.step > saves_.newest()) {
    return finish({Outcome::Code::failed, fmt::format("{}, and could not save: {}", *stopping_, saves_.last_fault())});
  }
  const bool in_vain = saves_.newest() == Step() && short_handed_for_ > run_.deadlines().patience;
  if (in_vain) return finish({Outcome::Code::failed, *stopping_});
  finish({Outcome::Code::stopped,
          fmt::format("{}; the same command resumes from step {}", *stopping_, saves_.newest().number)});
}

// Within a generation

/// Gives the next orders that there are to give.
void Learner::proceed() {
  if (scoring_ || group_.tallies) return;
  const bool between_steps = group_.votes.empty() && (group_.has_committed || group_.assigned == step_);
  if (std::ssize(members_) > size() && between_steps && !saves_.awaits_snapshot()) return regroup();

  if (group_.assigned == step_) {
    if (owes_evaluation()) return evaluate();
    if (const auto occasion = saves_.due_at_pause(step_, evaluation_, at_end())) {
      if (saves_.busy()) return;
      save(*occasion, step_, 0);
    }
  }
  if (at_end() || saves_.holds_up_training()) return;
  if (saves_.due_by_clock(step_)) save(Saves::Occasion::clock, step_, 0);
  assign();
}

void Learner::assign() {
  const Step last = std::min(run_.calendar.next_pause(step_), step_ + lead);
  if (last == group_.assigned || group_.assigned - step_ > lead / 2) return;
  group_.assigned = last;

  const Timeline& timeline = run_.calendar.timeline();
  const std::int64_t usual = timeline.micro_batches(Step{1});
  const std::int64_t at_end_of_epoch = timeline.micro_batches(Step{timeline.steps_per_epoch()});
  Assign order{generation_, last, {deal(usual, size()).value}};
  if (at_end_of_epoch != usual) order.deals.push_back(deal(at_end_of_epoch, size()).value);
  for (int rank = 0; rank < size(); ++rank) at_rank(rank).address.send(order);
}

void Learner::hear(const Member& member, Reduced vote) {
  group_.votes.emplace(member.rank, std::move(vote));
  if (std::ssize(group_.votes) < size()) return;

  Reduced all = group_.votes.extract(0).mapped();
  for (const auto& [rank, other] : std::exchange(group_.votes, {})) {
    if (!agree(other.record.result, all.record.result)) {
      return hear(at_rank(rank), Broken{generation_, 0, "two workers ended with different sums"});
    }
    all.waited = std::min(all.waited, other.waited);
    std::ranges::copy(other.record.culprits, std::back_inserter(all.record.culprits));
  }
  for (int rank = 0; rank < size(); ++rank) {
    at_rank(rank).address.send(Commit{generation_, all.record.step, all.waited});
  }
  commit({std::move(all.record)});
}

void Learner::hear(const Member& /*alone*/, Committed committed) { commit(std::move(committed.records)); }

void Learner::commit(std::vector<StepRecord> records) {
  group_.has_committed = true;
  retried_ = false;
  const bool further = records.back().step > furthest_;
  if (further && !std::exchange(group_.proven, true)) options_.membership.send(Proven{group_.ranks});
  log(std::move(records));
  proceed();
}

void Learner::log(std::vector<StepRecord> records) {
  std::size_t count = 0;
  for (; count < records.size() && skipped_in_a_row_ < run_.job.train.max_skipped; ++count) {
    detail::ensure(records[count].step == ++step_, "steps commit in order");
    skipped_in_a_row_ = records[count].result.skipped ? skipped_in_a_row_ + 1 : 0;
  }
  records.resize(count);
  furthest_ = std::max(furthest_, step_);
  options_.metrics.send(Stepped{std::move(records)});
  if (skipped_in_a_row_ == run_.job.train.max_skipped) {
    throw Error(
        fmt::format("the gradient was not finite in {} steps in a row; look at the data, or lower optimizer.lr and "
                    "train into another folder",
                    skipped_in_a_row_));
  }
}

void Learner::evaluate() {
  group_.tallies.emplace();
  for (int rank = 0; rank < size(); ++rank) {
    at_rank(rank).address.send(Evaluate{generation_, even_part(run_.calendar.portions(), size(), rank)});
  }
}

void Learner::hear(const Member& /*member*/, Tallied tallied) {
  group_.tallies.value().emplace(tallied.portion, std::move(tallied.tally));
  if (std::ssize(*group_.tallies) < run_.calendar.portions()) return;
  Tallies all{step_};
  for (auto& [portion, tally] : *group_.tallies) all.portions.push_back(std::move(tally));
  options_.metrics.send(std::move(all));
  group_.tallies.reset();
  scoring_ = true;
}

void Learner::save(Saves::Occasion occasion, Step step, int rank) {
  at_rank(rank).address.send(saves_.begin(occasion, step, generation_, group_.ranks.at(rank)));
}

void Learner::hear(const Member& /*member*/, const Snapped& snapped) {
  saves_.snapped(snapped.step, evaluation_, early_stopping_.standing(snapped.step));
}

std::string Learner::summary() const {
  std::string text = step_ == run_.calendar.last_step()
                         ? fmt::format("finished {} steps", step_.number)
                         : fmt::format("finished early, at step {}: {}", step_.number, early_stopping_.reason(step_));
  text += "; the model";
  if (const Checkpoints::Inventory& saved = saves_.inventory(); run_.job.eval.stopping && saved.best_score) {
    text += fmt::format(" of step {}, with the best {} ({:.4f}),", saved.best.number, run_.job.eval.stopping->metric,
                        *saved.best_score);
  }
  return fmt::format("{} is in {}", text, run_.folder.model().string());
}

int Learner::staying() const {
  return static_cast<int>(std::ranges::count_if(members_, [](const auto& member) { return !member.second.departing; }));
}

bool Learner::awaits_first_workers() const {
  return gathering_ && !stopping_ && std::ssize(members_) < options_.quorum.expected;
}

bool Learner::owes_evaluation() const {
  return run_.calendar.evaluates_at(step_) && !(evaluation_ && evaluation_->step == step_);
}

}  // namespace troupe::actors
