#include "actors/worker/device_worker.hpp"

#include <algorithm>

#include "actors/parcel.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

/// More than a lone worker is ever assigned beyond the learner's last step, with room for a log that lags behind.
constexpr std::size_t records_kept = 16384;

/// A small model takes thousands of steps a second, too many to report one by one.
constexpr std::chrono::milliseconds report_period{20};

}  // namespace

// Joining

void DeviceWorker::on(const Welcome& welcome) {
  if (!replica_) prepare(welcome);
  if (!welcome_.run.empty() && (welcome.run != welcome_.run || welcome.job != welcome_.job)) {
    return finish({Outcome::Code::outdated, "the coordinator has come back with another job"});
  }
  welcome_ = welcome;
  options_.learner.send(Ready{welcome.admission, loaded_.workload->outline().data_fingerprint, options_.arithmetic,
                              options_.device.kind == Device::Kind::cpu ? threads_ : 0});
}

void DeviceWorker::prepare(const Welcome& welcome) {
  loaded_ = options_.load(welcome.job);
  calendar_.emplace(loaded_.job, loaded_.workload->outline());
  const int usual_threads = loaded_.job.train.exact ? std::max(welcome.threads, 1) : options_.fair_threads;
  threads_ = options_.threads > 0 ? options_.threads : usual_threads;
  make_replica();
  lap();
}

void DeviceWorker::make_replica() {
  replica_.reset();  // Two may not fit.
  const int buffers = buffers_needed(calendar_->timeline(), loaded_.job.train.exact);
  replica_ = loaded_.workload->make_replica(loaded_.job, {options_.device, threads_, buffers});
}

void DeviceWorker::on(const Disconnected& /*disconnected*/) {
  collect_results(0);
  unreported_.clear();
  orders_.reset();
}

// A new generation

void DeviceWorker::on(const Halting& halting) {
  on(Disconnected{});
  orders_.emplace().generation = halting.halt.generation;
  const auto unlogged = std::ranges::upper_bound(records_, halting.halt.logged, {}, &StepRecord::step);
  options_.learner.send(
      Halted{halting.halt.generation, label_, {unlogged, records_.end()}, halting.address, halting.rendezvous});
}

void DeviceWorker::on(const Form& form) {
  if (!in(form.generation)) return;
  orders_->form = form;
  orders_->stage = Stage::installing;
  orders_->steps.emplace(
      calendar_->timeline(), options_.reducer,
      ShareOfSteps::Options{form.generation, form.step, form.rank, alone(), loaded_.job.train.exact});
}

void DeviceWorker::on(const Cleared& cleared) {
  if (!in(cleared.generation)) return;
  const Form& form = orders_->form;
  if (form.source == Form::Source::seed) {
    work([&] { make_replica(); });
    installed();
  } else if (form.rank != form.root) {
    share([] { return Bytes(); });
  } else if (form.source == Form::Source::member) {
    share([&] { return pack(replica_->snapshot()); });
  } else {
    options_.courier.send(Fetch{form.generation, form.parcel, size_check(), welcome_.deadlines});
  }
}

void DeviceWorker::on(const Fetched& fetched) {
  if (!in(fetched.generation)) return;
  overwrite(*fetched.parcel);
  share([&] { return std::move(*fetched.parcel); });
}

/// Takes part in the broadcast, if anybody needs one.
void DeviceWorker::share(const std::function<Bytes()>& contribution) {
  const Form& form = orders_->form;
  if (form.holders.size() == form.addresses.size()) return installed();
  work([&] {
    options_.sharer.send(Share{form.generation, form.root, std::make_shared<Bytes>(contribution()), size_check()});
  });
}

void DeviceWorker::on(const Shared& shared) {
  if (!in(shared.generation)) return;
  if (!std::ranges::binary_search(orders_->form.holders, orders_->form.rank)) overwrite(*shared.parcel);
  installed();
}

void DeviceWorker::overwrite(ByteView parcel) {
  work([&] { replica_->restore(unpack(parcel)); });
  label_ = {orders_->generation, orders_->form.step};
  records_.clear();
}

void DeviceWorker::installed() {
  label_ = {orders_->generation, orders_->form.step};
  while (!records_.empty() && records_.back().step > label_.step) records_.pop_back();
  orders_->stage = Stage::between_steps;
  wake();
}

std::function<void(std::uint64_t)> DeviceWorker::size_check() const {
  return [&outline = loaded_.workload->outline()](std::uint64_t size) { check_parcel_size(size, outline); };
}

// Orders

void DeviceWorker::on(const Assign& assign) {
  if (!in(assign.generation)) return;
  orders_->steps.value().add(assign);
  wake();
}

void DeviceWorker::on(const Evaluate& evaluate) {
  if (!in(evaluate.generation)) return;
  orders_->portions = evaluate.portions;
  wake();
}

void DeviceWorker::on(const Snapshot& snapshot) {
  if (!in(snapshot.generation)) return;
  orders_->snapshot = snapshot.parcel;
  wake();
}

void DeviceWorker::wake() {
  if (std::exchange(awake_, true)) return;
  later([this] {
    awake_ = false;
    if (orders_ && advance()) wake();
  });
}

/// Does the next piece of work, if there is one.
bool DeviceWorker::advance() {
  const Stage stage = orders_->stage;
  const bool free = stage == Stage::between_steps;
  if (orders_->snapshot && (free || stage == Stage::halted)) {
    take_snapshot();
  } else if (free && orders_->portions.size() > 0) {
    evaluate();
  } else if (stage == Stage::computing || (free && orders_->steps->covers(label_.step + 1))) {
    compute();
  } else {
    report();
    return false;
  }
  return true;
}

void DeviceWorker::take_snapshot() {
  report();
  work([&] {
    auto state = std::make_shared<const ReplicaState>(replica_->snapshot());
    options_.courier.send(Deliver{*std::exchange(orders_->snapshot, {}), std::move(state), welcome_.deadlines});
  });
  options_.learner.send(Snapped{orders_->generation, label_.step});
}

void DeviceWorker::evaluate() {
  const std::vector<Range> micro_batches = calendar_->micro_batches_of(orders_->portions.begin);
  work([&] { orders_->tally += replica_->evaluate(micro_batches.at(orders_->tallied)); });
  if (++orders_->tallied < micro_batches.size()) return;
  orders_->tallied = 0;
  options_.learner.send(Tallied{orders_->generation, orders_->portions.begin++, std::exchange(orders_->tally, {})});
}

// A step: compute, reduce, vote, commit. A lone worker commits at once, and looks at the result a few steps later so
// that its device never runs dry.

void DeviceWorker::compute() {
  const Step step = label_.step + 1;
  if (std::exchange(orders_->stage, Stage::computing) != Stage::computing && unmeasured_.empty()) step_began_ = now();
  work([&] {
    if (!orders_->steps->compute_next(*replica_, step)) return;
    if (!alone()) {
      replica_->synchronize();  // So that what follows is not counted as computing.
      orders_->stage = Stage::reducing;
      return;
    }
    replica_->measure(step);
    update(step);
    unmeasured_.push_back(step);
    collect_results(options_.device.kind == Device::Kind::cpu ? 0 : Replica::steps_in_flight - 1);
  });
  if (now() >= next_report_) send_unreported();
}

void DeviceWorker::on(const Summed& summed) {
  if (!in(summed.generation)) return;
  Reduced& vote = orders_->vote = {.generation = summed.generation, .waited = lap()};
  work([&] {
    replica_->measure(label_.step + 1);
    vote.record = record_of(label_.step + 1);
    blame(vote.record);
  });
  orders_->stage = Stage::voting;
  options_.learner.send(vote);
}

void DeviceWorker::on(const Commit& commit) {
  if (!in(commit.generation)) return;
  const Reduced& vote = orders_->vote;
  detail::ensure(orders_->stage == Stage::voting && commit.step == vote.record.step, "a step commits after its vote");
  options_.pulse->spend(&PhaseTimes::reduce, commit.reducing);
  options_.pulse->spend(&PhaseTimes::wait, vote.waited - commit.reducing);
  work([&] { update(commit.step, vote.record.result.skipped); });
  remember(vote.record);
  wake();
}

void DeviceWorker::update(Step step, bool skipped) {
  if (!skipped) replica_->update(step, {0, std::ssize(replica_->buffer(0))});
  label_.step = step;
  orders_->stage = Stage::between_steps;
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
  const StepResult result = replica_->result(step);
  const Time began = std::exchange(step_began_, now());
  return {step, result, environment().unix_time(), step_began_ - began,
          static_cast<int>(orders_->form.addresses.size())};
}

void DeviceWorker::blame(StepRecord& record) {
  if (!record.result.skipped) return;
  if (const auto index = orders_->steps->find_culprit(*replica_, record.step)) {
    record.culprits.push_back({*index, welcome_.slot});
  }
}

void DeviceWorker::remember(const StepRecord& record) {
  records_.push_back(record);
  if (records_.size() > records_kept) records_.pop_front();
}

void DeviceWorker::report() {
  if (!unmeasured_.empty()) work([&] { collect_results(0); });
  send_unreported();
}

void DeviceWorker::send_unreported() {
  if (unreported_.empty()) return;
  options_.learner.send(Committed{orders_->generation, std::exchange(unreported_, {})});
  next_report_ = now() + report_period;
}

// Accounting

void DeviceWorker::work(const std::function<void()>& job) {
  Pulse& pulse = *options_.pulse;
  pulse.spend(&PhaseTimes::wait, lap());
  pulse.set_working(true);
  const Duration data_before = replica_->time_waiting_for_data();
  job();
  const Duration total = lap();
  const Duration data = std::clamp(replica_->time_waiting_for_data() - data_before, Duration(), total);
  pulse.spend(&PhaseTimes::data, data);
  pulse.spend(&PhaseTimes::compute, total - data);
  pulse.set_working(false);
}

Duration DeviceWorker::lap() {
  const Time began = std::exchange(lap_began_, now());
  return lap_began_ - began;
}

}  // namespace troupe::actors
