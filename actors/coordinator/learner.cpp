#include "actors/coordinator/learner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "monitoring/wording.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

/// How far ahead steps are assigned: a second's work for the fastest lone worker.
constexpr std::int64_t lead = 4096;

constexpr std::int64_t usually_traced = 20;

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
      early_stopping_(run.stopping),
      best_(run.best) {
  every(run.deadlines().tick(), [this] { tick(); });
}

// News

void Learner::on(const Joined& joined) {
  const Ready& ready = joined.ready;
  sharding_ = ready.sharding;
  shard_sizes_ = ready.shards;
  members_.emplace(joined.id, Member{joined.slot, joined.worker, joined.host,
                                     fmt::format("{}, {}", ready.arithmetic, ready.threads), ready.capacity});
  if (group_.phase == Phase::halted) regroup();  // Or else `advance` lets it in, with all who come meanwhile.
}

void Learner::on(const Left& left) {
  const auto member = members_.find(left.id);
  if (member == members_.end()) return;
  const int rank = member->second.rank;
  const bool reported = member->second.report.has_value();
  remove(left.id);
  if (rank > 0 && awaits_reports()) return close_ranks(rank, reported);
  if (rank >= 0) regroup();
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
  stopping_ = stop;
  saves_.allow_another_try();
  regroup();
}

// It is a failure, since the same command would start from step 0.
void Learner::on(const FolderRenewed& /*renewed*/) {
  stopping_ = {fmt::format("{} has been removed", run_.folder.root.string()), Outcome::Code::failed};
  saves_.forget();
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
  best_.count(evaluation);
  scoring_ = false;
  advance();
}

// Deciding

void Learner::advance() {
  do {
    if (group_.phase == Phase::halted && !scoring_ && std::ssize(members_) == size()) find_origin();
  } while (perform(next_action(state())));
}

LearnerState Learner::state() const {
  LearnerState state{.phase = group_.phase,
                     .has_newcomers = std::ssize(members_) > size(),
                     .scoring = scoring_,
                     .saving = saves_.busy()};
  if (state.phase == Phase::halted && !state.has_newcomers && !scoring_) {
    state.halted = halted_state();
    state.save_due = due_save().has_value();
  } else if (state.phase == Phase::training) {
    const bool paused = group_.assigned == step_;
    state.training = {
        .between_steps = group_.votes.empty() && (group_.has_committed || paused) && !saves_.awaits_snapshot(),
        .handed_over = group_.has_committed && departs(size() - 1),
        .owes_evaluation = paused && owes_evaluation(),
        .may_not_go_on = at_end() || saves_.holds_up_training(),
        .needs_steps = assignable() != group_.assigned && group_.assigned - step_ <= lead / 2};
    state.save_due = due_save().has_value();
  }
  return state;
}

/// Says whether there may be more to do at once.
bool Learner::perform(Action action) {
  if (group_.phase == Phase::halted && action != Action::wait && action != Action::halt) gathering_ = false;
  switch (action) {
    case Action::wait:
      break;
    case Action::halt:
      regroup();
      break;
    case Action::save:
      save(due_save().value());
      return true;
    case Action::end_early:
      end_early(group_.origin.value);
      break;
    case Action::release_leavers:
      release_leavers();
      return true;
    case Action::wait_for_workers:
      options_.metrics.send(StateChanged{Status::State::waiting});
      break;
    case Action::load_checkpoint:
      saves_.load(size());
      break;
    case Action::form:
      form();
      return true;
    case Action::evaluate:
      evaluate();
      break;
    case Action::assign:
      assign();
      break;
  }
  return false;
}

// Within a generation

Step Learner::assignable() const { return std::min(run_.schedule.next_pause(step_), step_ + lead); }

void Learner::assign() {
  const Step last = assignable();
  group_.assigned = last;
  std::optional<Range>& trace = options_.trace;
  if (trace == Range()) trace = {step_.number + 1, step_.number + 1 + usually_traced};
  const Assign order{generation_, last, trace.value_or(Range())};
  for (const MemberId id : group_.ranks) members_.at(id).address.send(order);
}

void Learner::hear(const Member& member, Reduced vote) {
  group_.votes.emplace(member.rank, Vote{std::move(vote), now()});
  if (std::ssize(group_.votes) < size()) return;

  Reduced all = group_.votes.at(0).reduced;
  all.record.culprits.clear();
  all.record.damaged.clear();
  std::vector<Duration> times;
  std::vector<Attendance> attendance;
  std::map<int, std::vector<ShardDigest>> digests;
  for (auto& [rank, each] : std::exchange(group_.votes, {})) {
    if (!each.reduced.digests.empty()) digests[rank] = std::move(each.reduced.digests);
    const Reduced& other = each.reduced;
    if (rank > 0 && !agree(other.record.result, all.record.result)) {
      return hear(at_rank(rank), Broken{generation_, 0, "two workers ended with different sums"});
    }
    all.waited = std::min(all.waited, other.waited);
    times.push_back(other.computed);
    attendance.push_back({each.heard - other.waited - other.computed, each.heard});
    std::ranges::copy(other.record.culprits, std::back_inserter(all.record.culprits));
    std::ranges::copy(other.record.damaged, std::back_inserter(all.record.damaged));
  }
  expect_equal_copies(digests, step_);
  Commit order{generation_, all.record.step, all.waited, balance(all.record.step, times)};
  if (order.reassign) order.assignment = group_.balancer->assignment();
  for (const MemberId id : group_.ranks) {
    members_.at(id).address.send(order);
    order.assignment = {};
  }
  Stepped stepped;
  stepped.records.push_back(std::move(all.record));
  for (const auto& [rank, lag] : find_lags(attendance)) stepped.lags.emplace_back(at_rank(rank).slot, lag);
  commit(std::move(stepped));
}

/// Says whether the assignment has changed.
bool Learner::balance(Step step, std::span<const Duration> times) {
  const Timeline& timeline = run_.schedule.timeline();
  const bool usual = timeline.samples(step) == timeline.samples(Step{1});
  if (!run_.job.cluster.balance || !usual || !group_.balancer.value().note(times)) return false;
  announce_assignment(true);
  return true;
}

void Learner::announce_assignment(bool by_speed) {
  const Assignment& assignment = group_.balancer.value().assignment();
  Assigned assigned{.description = describe(assignment), .by_speed = by_speed};
  for (int rank = 0; rank < size(); ++rank)
    assigned.shares.emplace_back(at_rank(rank).slot, assignment.runs[rank].size());
  options_.metrics.send(std::move(assigned));
}

void Learner::hear(const Member& /*alone*/, Committed committed) { commit({std::move(committed.records)}); }

void Learner::commit(Stepped stepped) {
  if (!std::exchange(group_.has_committed, true))
    group_.holders = holders_under(*group_.placement, shard_count(), size());
  committed_ = {generation_, stepped.records.back().step};
  retried_ = false;
  const bool further = stepped.records.back().step > furthest_;
  if (further && !std::exchange(group_.proven, true)) options_.membership.send(Proven{group_.ranks});
  log(std::move(stepped));
  advance();
}

void Learner::log(Stepped stepped) {
  std::vector<StepRecord>& records = stepped.records;
  std::size_t count = 0;
  for (; count < records.size() && skipped_in_a_row_ < run_.job.train.max_skipped; ++count) {
    detail::ensure(records[count].step == ++step_, "steps commit in order");
    skipped_in_a_row_ = records[count].result.skipped ? skipped_in_a_row_ + 1 : 0;
  }
  records.resize(count);
  furthest_ = std::max(furthest_, step_);
  options_.metrics.send(std::move(stepped));
  if (skipped_in_a_row_ == run_.job.train.max_skipped) {
    throw Error(
        fmt::format("the gradient was not finite in {} in a row; look at the data, or lower optimizer.lr and "
                    "train into another folder",
                    count_of(skipped_in_a_row_, "step")));
  }
}

void Learner::evaluate() {
  group_.phase = Phase::evaluating;
  const auto portions_of = [&](int rank) { return even_part(portions(), size(), rank); };
  const std::int64_t rounds = run_.schedule.micro_batches_in(portions_of(0));  // The longer parts come first.
  for (int rank = 0; rank < size(); ++rank)
    at_rank(rank).address.send(Evaluate{generation_, portions_of(rank), rounds});
}

void Learner::hear(const Member& /*member*/, Tallied tallied) {
  group_.tallies.emplace(tallied.portion, std::move(tallied.tally));
  if (std::ssize(group_.tallies) < portions()) return;
  Tallies all{step_};
  for (auto& [portion, tally] : group_.tallies) all.portions.push_back(std::move(tally));
  options_.metrics.send(std::move(all));
  group_.tallies.clear();
  group_.phase = Phase::training;
  scoring_ = true;
}

int Learner::staying() const {
  return static_cast<int>(std::ranges::count_if(members_, [](const auto& member) { return !member.second.departing; }));
}

bool Learner::awaits_first_workers() const {
  return gathering_ && !stopping_ && std::ssize(members_) < options_.quorum.expected;
}

bool Learner::owes_evaluation() const {
  return run_.schedule.evaluates_at(step_) && !(evaluation_ && evaluation_->step == step_);
}

}  // namespace troupe::actors
