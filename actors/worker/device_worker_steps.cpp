// A step: act if the job does, compute, reduce, vote, commit. Under `sharded`, owners then hand out their new weights.
// A lone worker commits at once, and looks at the result a few steps later so that its device never runs dry.

#include <algorithm>

#include "actors/worker/device_worker.hpp"
#include "troupe/core/error.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::actors {
namespace {

/// More than a lone worker is ever assigned beyond the learner's last step, with room for a log that lags behind.
constexpr std::size_t records_kept = 16384;

/// A small model takes thousands of steps a second, too many to report one by one.
constexpr std::chrono::milliseconds report_period{20};

/// Copies are compared at a generation's first step, which checks the shards that have moved, and then this often.
constexpr std::int64_t steps_between_digests = 100;

}  // namespace

void DeviceWorker::begin_step() {
  if (unmeasured_.empty()) step_began_ = now();
  orders_->vote = {.generation = orders_->generation};
  orders_->acted = {};
  orders_->not_finite.reset();
  Acting* const acting = replica().acting();
  const std::int64_t groups = acting != nullptr ? acting->groups(done() + 1) : 0;
  orders_->stage = groups > 0 ? Stage::acting : Stage::computing;
  if (groups == 0) return compute();
  acting->begin(done() + 1, even_part(groups, orders_->form.size, orders_->form.rank));
  act();
}

void DeviceWorker::act() {
  const Span what{Activity::act, done() + 1};
  Acting& acting = *replica().acting();
  bool has_acted = false;
  work(what, [&] { has_acted = acting.advance(); });
  if (!has_acted) return;

  const std::int64_t groups = acting.groups(what.step);
  const int size = orders_->form.size;
  for (int rank = 0; size > 1 && rank < std::min<std::int64_t>(size, groups); ++rank) {
    const std::span<std::byte> experience = acting.experience(even_part(groups, size, rank));
    orders_->queue.add({.queue = [=](collective::Communicator& peers) { peers.broadcast(experience, rank); }});
  }
  orders_->queue.then([this, what, &acting] {
    work(what, [&] { acting.end(); });
    orders_->acted = now() - step_began_;
    orders_->stage = Stage::computing;
  });
}

void DeviceWorker::compute() {
  const Step step = done() + 1;
  if (orders_->steps->in_rounds()) return compute_round(step);
  const Time began = now();
  const std::optional<std::int64_t> index = orders_->steps->next(step);
  bool last = false;
  work({Activity::micro_batch, step, index.value_or(-1)}, [&] {
    last = orders_->steps->compute_next(step, orders_->last);
    if (index) std::ranges::copy(replica().damaged(), std::back_inserter(orders_->damaged[step]));
    if (last && !alone()) replica().synchronize();  // So that what follows is not counted as computing.
  });
  if (last && alone()) {
    work({Activity::update, step}, [&] { commit_alone(step); });
  } else if (last) {
    orders_->vote.computed = now() - step_began_ - orders_->acted;
    await_sum();
  }
  if (index) options_.stats->note_micro_batch(lap_began_ - began);
  if (now() >= next_report_) send_unreported();
}

void DeviceWorker::compute_round(Step step) {
  const std::optional<std::int64_t> index = orders_->steps->next(step);
  const Span what{Activity::micro_batch, step, index.value_or(-1)};
  bool last = false;
  const Duration loading = work(what, [&] {
    last = orders_->steps->begin_round(step, orders_->last);
    if (index) std::ranges::copy(replica().damaged(), std::back_inserter(orders_->damaged[step]));
  });
  run_pass(what, [=, this](const Ownership::PassResult& result, Duration busy) {
    if (!result.finite && !orders_->not_finite) orders_->not_finite = index;
    if (index) orders_->vote.computed += loading + busy;
    if (index) options_.stats->note_micro_batch(loading + busy);
    if (last) await_sum();
  });
}

/// `busy` leaves out the waits for other workers. A GPU computes during those, so there its own clock counts.
void DeviceWorker::run_pass(const Span& what, AfterPass after, Duration busy) {
  Ownership::Pause pause;
  busy += work(what, [&] { pause = state_->ownership()->resume(); });
  const int may_remain = pause.may_remain;
  const auto next = [this, what, after = std::move(after), busy, last = pause.last] {
    options_.stats->spend(&PhaseTimes::reduce, lap_of_waiting({Activity::gather, what.step}));
    if (!last) return run_pass(what, after, busy);
    Ownership::PassResult result;
    work(what, [&] { result = state_->ownership()->end_pass(); });
    after(result, std::max(busy, result.busy));
  };
  orders_->steps->exchange(std::move(pause), what.step);
  orders_->queue.then(next, may_remain);
}

void DeviceWorker::commit_alone(Step step) {
  replica().measure(step);
  state_->commit(step, false);
  orders_->stage = Stage::between_steps;
  unmeasured_.push_back(step);
  collect_results(options_.device.kind == Device::Kind::cpu ? 0 : Replica::steps_in_flight - 1);
}

void DeviceWorker::await_sum() {
  const auto note_wait = [this] { orders_->vote.waited += lap_of_waiting({Activity::reduce, done() + 1}); };
  orders_->queue.then([this, note_wait] {
    note_wait();
    if (!orders_->steps->scatters()) return vote();
    work({Activity::measure, done() + 1}, [&] { orders_->steps->add_squares(); });
    orders_->queue.then([this, note_wait] { note_wait(), vote(); });
  });
}

void DeviceWorker::vote() {
  const Step step = done() + 1;
  const Form& form = orders_->form;
  StepRecord& record = orders_->vote.record;
  work({Activity::measure, step}, [&] {
    orders_->steps->scatters() ? state_->ownership()->measure_from_squares(step) : replica().measure(step);
    record = record_of(step);
    blame(record);
    const bool compares = done() == form.version.step || step.number % steps_between_digests == 0;
    if (compares && form.size > 1) orders_->vote.digests = state_->digests(state_->owned());
  });
  state_->vote(record);
  orders_->stage = Stage::voting;
  options_.learner.send(orders_->vote);
}

void DeviceWorker::on(const Commit& commit) {
  if (!in(commit.generation)) return;
  const Reduced& vote = orders_->vote;
  detail::ensure(orders_->stage == Stage::voting && commit.step == vote.record.step, "a step commits after its vote");
  options_.stats->spend(&PhaseTimes::reduce, commit.reducing);
  options_.stats->spend(&PhaseTimes::wait, vote.waited - commit.reducing);
  const Duration voting = lap_of_waiting({Activity::vote, commit.step});
  options_.stats->spend(&PhaseTimes::wait, voting);
  options_.stats->spend(&PhaseTimes::vote, voting);
  work({Activity::update, commit.step}, [&] {
    state_->commit(commit.step, vote.record.result.skipped);
    if (!vote.record.result.skipped) gather_weights();
  });
  remember(vote.record);
  if (commit.reassign) orders_->reassign = commit;
  orders_->stage = Stage::between_steps;
  wake();
}

void DeviceWorker::gather_weights() {
  if (!loaded_.job.train.sharding.has_owners() || orders_->steps->in_rounds()) return;
  orders_->steps->gather_all();
  orders_->queue.then(
      [this] { options_.stats->spend(&PhaseTimes::reduce, lap_of_waiting({Activity::gather, done()})); });
}

/// Says whether that is a change, and has then begun to gather those weights.
bool DeviceWorker::use_average(bool wanted) {
  Ownership* const ownership = state_->ownership();
  if (ownership == nullptr || !ownership->use_average(wanted)) return false;
  gather_weights();
  return true;
}

/// Waits for the results of all but the last `leave` steps.
void DeviceWorker::collect_results(std::size_t leave) {
  const std::size_t first = unreported_.size();
  for (; unmeasured_.size() > leave; unmeasured_.pop_front()) {
    const StepRecord& record = unreported_.emplace_back(record_of(unmeasured_.front()));
    if (record.result.skipped) leave = 0;  // Looking for its culprit would overwrite the later results.
  }
  for (StepRecord& record : std::span(unreported_).subspan(first)) {
    blame(record);
    remember(record);
  }
}

StepRecord DeviceWorker::record_of(Step step) {
  const StepResult result = replica().result(step);
  const Time began = std::exchange(step_began_, now());
  StepRecord record{step, result, environment().unix_time(), step_began_ - began, orders_->form.size};
  if (auto damaged = orders_->damaged.extract(step)) record.damaged = std::move(damaged.mapped());
  return record;
}

/// Running a micro-batch again may ask for its rewards again. If that fails, nobody is named.
void DeviceWorker::blame(StepRecord& record) try {
  if (!record.result.skipped) return;
  const auto index = orders_->steps->in_rounds() ? orders_->not_finite : orders_->steps->find_culprit(record.step);
  if (index) record.culprits.push_back({*index, welcome_.slot});
} catch (const ExperienceError&) {
  return;
} catch (const Interruption&) {
  return;
}

void DeviceWorker::remember(const StepRecord& record) {
  records_.push_back(record);
  if (records_.size() > records_kept) records_.pop_front();
}

void DeviceWorker::report() {
  if (!unmeasured_.empty()) work({Activity::measure, done()}, [&] { collect_results(0); });
  send_unreported();
}

void DeviceWorker::send_unreported() {
  if (unreported_.empty()) return;
  options_.learner.send(Committed{orders_->generation, std::exchange(unreported_, {})});
  next_report_ = now() + report_period;
}

}  // namespace troupe::actors
