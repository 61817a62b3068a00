// A step: compute, reduce, vote, commit. Owners then pass their new parameters to all. A lone worker commits at once,
// and looks at the result a few steps later so that its device never runs dry.

#include "actors/worker/device_worker.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

/// More than a lone worker is ever assigned beyond the learner's last step, with room for a log that lags behind.
constexpr std::size_t records_kept = 16384;

/// A small model takes thousands of steps a second, too many to report one by one.
constexpr std::chrono::milliseconds report_period{20};

}  // namespace

void DeviceWorker::compute() {
  const Step step = done() + 1;
  if (std::exchange(orders_->stage, Stage::computing) != Stage::computing && unmeasured_.empty()) step_began_ = now();
  const Time began = now();
  const std::optional<std::int64_t> index = orders_->steps->next(step);
  bool last = false;
  work({Activity::micro_batch, step, index.value_or(-1)}, [&] {
    last = orders_->steps->compute_next(replica(), step, orders_->last);
    if (index) {
      for (const SampleFault& damage : replica().damaged()) orders_->damaged[step].push_back(damage);
    }
    if (last && !alone()) replica().synchronize();  // So that what follows is not counted as computing.
  });
  if (last && alone()) {
    work({Activity::update, step}, [&] { commit_alone(step); });
  } else if (last) {
    orders_->vote = {.generation = orders_->generation, .computed = now() - step_began_};
    orders_->stage = Stage::reducing;
  }
  if (index) options_.stats->note_micro_batch(lap_began_ - began);
  if (now() >= next_report_) send_unreported();
}

void DeviceWorker::commit_alone(Step step) {
  replica().measure(step);
  state_->update(step, false);
  orders_->stage = Stage::between_steps;
  unmeasured_.push_back(step);
  collect_results(options_.device.kind == Device::Kind::cpu ? 0 : Replica::steps_in_flight - 1);
}

void DeviceWorker::on(const Summed& summed) {
  if (!in(summed.generation)) return;
  orders_->vote.waited += lap_of_waiting({Activity::reduce, done() + 1});
  if (orders_->stage == Stage::measuring || !orders_->steps->scatters()) return vote();
  orders_->stage = Stage::measuring;
  work({Activity::measure, done() + 1}, [&] {
    const std::span<float> squares = state_->ownership().square_slice();
    replica().synchronize();
    options_.reducer.send(Reduce{.generation = orders_->generation, .buffers = {squares}, .last = true});
  });
}

void DeviceWorker::vote() {
  const Step step = done() + 1;
  StepRecord& record = orders_->vote.record;
  work({Activity::measure, step}, [&] {
    orders_->steps->scatters() ? state_->ownership().measure_from_squares(step) : replica().measure(step);
    record = record_of(step);
    blame(record);
  });
  state_->set_vote(record);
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
  const bool distributes = state_->slices() && !vote.record.result.skipped;
  work({Activity::update, commit.step}, [&] {
    state_->update(commit.step, vote.record.result.skipped);
    if (!distributes) return;
    state_->ownership().publish();
    replica().synchronize();
    options_.sharer.send(
        Distribute{commit.generation, replica().buffer(0).first(replica().trained_size()), state_->slices()});
  });
  remember(vote.record);
  if (commit.reassign) orders_->reassign = commit;
  orders_->stage = distributes ? Stage::sharing : Stage::between_steps;
  wake();
}

void DeviceWorker::on(const Spread& spread) {
  if (!in(spread.generation)) return;
  options_.stats->spend(&PhaseTimes::reduce, lap_of_waiting({Activity::gather, done()}));
  work({Activity::update, done()}, [&] { state_->ownership().adopt(); });
  orders_->stage = Stage::between_steps;
  wake();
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

void DeviceWorker::blame(StepRecord& record) {
  if (!record.result.skipped) return;
  if (const auto index = orders_->steps->find_culprit(replica(), record.step)) {
    record.culprits.push_back({*index, welcome_.slot});
  }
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
