#include "actors/worker/device_worker.hpp"

#include <algorithm>

#include "actors/parcel.hpp"

namespace troupe::actors {

// Joining

void DeviceWorker::on(const Welcome& welcome) {
  if (!state_) prepare(welcome);
  if (!welcome_.run.empty() && (welcome.run != welcome_.run || welcome.job != welcome_.job)) {
    return finish({Outcome::Code::outdated, "the coordinator has come back with another job"});
  }
  welcome_ = welcome;
  options_.learner.send(Ready{welcome.admission, loaded_.workload->outline().data_fingerprint, options_.arithmetic,
                              options_.device.kind == Device::Kind::cpu ? threads_ : 0});
}

void DeviceWorker::prepare(const Welcome& welcome) {
  loaded_ = options_.load(welcome);
  schedule_.emplace(loaded_.job, loaded_.workload->outline());
  const int usual_threads = loaded_.job.train.exact ? std::max(welcome.threads, 1) : options_.fair_threads;
  threads_ = options_.threads > 0 ? options_.threads : usual_threads;
  const int buffers = buffers_needed(schedule_->timeline(), loaded_.job.train.exact);
  state_.emplace(*loaded_.workload, loaded_.job,
                 ReplicaOptions{.device = options_.device,
                                .threads = threads_,
                                .buffers = buffers,
                                .data_threads = options_.threads > 0 ? options_.threads : options_.fair_threads});
  lap();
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
  options_.learner.send(options_.stats->take_account());
  options_.learner.send(Halted{halting.halt.generation,
                               state_->version(),
                               {unlogged, records_.end()},
                               halting.address,
                               halting.rendezvous,
                               state_->holding()});
}

void DeviceWorker::on(const Form& form) {
  if (!in(form.generation)) return;
  orders_->form = form;
  orders_->stage = Stage::installing;
}

void DeviceWorker::on(const Cleared& cleared) {
  if (!in(cleared.generation)) return;
  const Form& form = orders_->form;
  rule_on_vote();
  if (form.source == Form::Source::seed) {
    work([&] { state_->start_afresh(form); });
    installed();
  } else if (form.source == Form::Source::owners) {
    gather_slices();
  } else if (form.source == Form::Source::checkpoint && form.rank == form.root) {
    options_.client.send(Fetch{form.generation, form.parcel, size_check(), welcome_.deadlines});
  } else {
    copy_from_root([&] { return form.rank == form.root ? pack(*state_->whole_state()) : Bytes(); });
  }
}

/// An owner applies the step that it voted for if the generation starts after it.
void DeviceWorker::rule_on_vote() {
  if (const auto vote = state_->vote(); vote && orders_->form.holds && orders_->form.step == vote->step) {
    work([&] { state_->update(vote->step, vote->result.skipped); });
    remember(*vote);
  }
  state_->set_vote({});
}

void DeviceWorker::gather_slices() {
  const Form& form = orders_->form;
  const auto contribution = [&] { return form.holds ? state_->shard() : Bytes(); };
  share({0, form.size}, contribution, true, [this, &form](const Parcels& shards) {
    work([&] { state_->take(form, state_->assemble(shards)); });
    installed();
  });
}

void DeviceWorker::on(const Fetched& fetched) {
  if (!in(fetched.generation)) return;
  work([&] { state_->take(orders_->form, std::make_shared<ReplicaState>(unpack(*fetched.parcel))); });
  records_.clear();  // Now, since the version has changed already.
  copy_from_root([&] { return std::move(*fetched.parcel); });
}

/// Takes part in the broadcast, if anybody needs one.
void DeviceWorker::copy_from_root(const std::function<Bytes()>& contribution) {
  const Form& form = orders_->form;
  const bool needs_copy = !form.holds && form.rank != form.root;
  const auto install = [this, &form, needs_copy](const Parcels& parcels) {
    work([&] {
      if (form.holds) state_->carry_on(form);
      if (needs_copy) state_->take(form, std::make_shared<ReplicaState>(unpack(parcels.front())));
    });
    installed();
  };
  if (form.root < 0 || alone()) return install({});
  share({form.root, form.root + 1}, contribution, true, install);
}

void DeviceWorker::installed() {
  const Form& form = orders_->form;
  const Job::Train& train = loaded_.job.train;
  if (!form.holds) records_.clear();
  while (!records_.empty() && records_.back().step > form.step) records_.pop_back();
  work([&] {  // An abort may have left garbage in their padding, which no micro-batch overwrites.
    for (int k = 0; k < buffers_needed(schedule_->timeline(), train.exact); ++k) replica().clear(k);
  });
  orders_->steps.emplace(schedule_->timeline(), options_.reducer,
                         ShareOfSteps::Options{.generation = form.generation,
                                               .start = form.step,
                                               .rank = form.rank,
                                               .size = form.size,
                                               .exact = train.exact,
                                               .rounds = train.reduce_precision == DType::bf16,
                                               .scatter = train.exact ? nullptr : state_->slices()});
  if (form.rank == 0) options_.learner.send(Installed{form.generation});
  orders_->stage = Stage::between_steps;
  wake();
}

void DeviceWorker::share(Range roots, const std::function<Bytes()>& contribution, bool keep,
                         std::function<void(const Parcels&)> next) {
  orders_->stage = Stage::sharing;
  orders_->after_sharing = std::move(next);
  work([&] {
    options_.sharer.send(
        Share{orders_->generation, roots, std::make_shared<Bytes>(contribution()), keep, size_check()});
  });
}

void DeviceWorker::on(const Shared& shared) {
  if (!in(shared.generation)) return;
  std::exchange(orders_->after_sharing, {})(*shared.parcels);
  orders_->stage = Stage::between_steps;
  wake();
}

std::function<void(std::uint64_t)> DeviceWorker::size_check() const {
  return [&outline = loaded_.workload->outline()](std::uint64_t size) { check_parcel_size(size, outline); };
}

// Orders

void DeviceWorker::on(const Assign& assign) {
  if (!in(assign.generation)) return;
  orders_->last = assign.last;
  options_.stats->trace_steps(assign.traced);
  wake();
}

void DeviceWorker::on(const Evaluate& evaluate) {
  if (!in(evaluate.generation)) return;
  orders_->portions = evaluate.portions;
  wake();
}

void DeviceWorker::on(const Snapshot& snapshot) {
  if (!in(snapshot.generation)) return;
  orders_->snapshot = snapshot;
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
  if (free && done() == schedule_->last_step() && !std::exchange(orders_->has_given_last_account, true)) {
    options_.learner.send(options_.stats->take_account());
  }
  if (free && orders_->reassign) {
    reassign();
  } else if (orders_->snapshot && orders_->snapshot->after <= done() && (free || stage == Stage::halted)) {
    take_snapshot();
  } else if (free && orders_->portions.size() > 0) {
    evaluate();
  } else if (stage == Stage::computing || (free && done() < orders_->last)) {
    compute();
  } else {
    report();
    return false;
  }
  return true;
}

void DeviceWorker::reassign() {
  const auto contribution = [&] { return encode(*std::exchange(orders_->reassign, {})); };
  share({0, 1}, contribution, true, [this](const Parcels& parcels) {
    orders_->steps->reassign(std::get<Commit>(decode(parcels.front()).value()).assignment, done());
  });
}

void DeviceWorker::take_snapshot() {
  report();
  if (!orders_->snapshot->together) return deliver([&] { return state_->whole_state(); });
  const bool gathers = orders_->form.rank == 0;
  const auto contribution = [&] { return state_->shard(); };
  share({0, orders_->form.size}, contribution, gathers, [this, gathers](const Parcels& shards) {
    gathers ? deliver([&] { return state_->assemble(shards); }) : orders_->snapshot.reset();
  });
}

void DeviceWorker::deliver(const std::function<LocalState::State()>& state) {
  work([&] { options_.client.send(Deliver{orders_->snapshot->parcel, state(), welcome_.deadlines}); });
  orders_->snapshot.reset();
  options_.learner.send(Snapped{orders_->generation, done()});
}

void DeviceWorker::evaluate() {
  if (orders_->portions.begin < schedule_->portions()) {
    const std::vector<Range> micro_batches = schedule_->micro_batches_of(orders_->portions.begin);
    work({Activity::evaluate, done()},
         [&] { orders_->tally += replica().evaluate(micro_batches.at(orders_->tallied)); });
    if (++orders_->tallied < micro_batches.size()) return;
  }
  orders_->tallied = 0;

  // Sent with every portion, a large metric would flood the link. Counts add up the same in any order, so they wait for
  // this worker's last portion.
  constexpr std::size_t most_sums_a_portion = 1024;
  Tally tally = std::exchange(orders_->tally, {});
  for (auto& [metric, sums] : tally.sums) {
    if (sums.size() > most_sums_a_portion && orders_->portions.size() > 1) orders_->tally.sums[metric].swap(sums);
  }
  options_.learner.send(Tallied{orders_->generation, orders_->portions.begin++, std::move(tally)});
}

// Accounting

void DeviceWorker::work(const Span& what, const std::function<void()>& job) {
  WorkerStats& stats = *options_.stats;
  stats.spend(&PhaseTimes::wait, lap());
  stats.set_working(true);
  const Duration data_before = replica().time_waiting_for_data();
  const Time began = lap_began_;
  const bool traced = stats.traces(what.step);
  job();
  if (traced) replica().synchronize();  // Or else the span would be the time to queue the work.
  const Duration total = lap();
  const Duration data = std::clamp(replica().time_waiting_for_data() - data_before, Duration(), total);
  stats.spend(&PhaseTimes::data, data);
  stats.spend(&PhaseTimes::compute, total - data);
  stats.set_working(false);
  if (!traced) return;
  stats.trace(what, began, lap_began_);
  if (data > Duration()) stats.trace({Activity::data, what.step}, began, began + data);
}

Duration DeviceWorker::lap_of_waiting(const Span& what) {
  const Duration time = lap();
  options_.stats->trace(what, lap_began_ - time, lap_began_);
  return time;
}

Duration DeviceWorker::lap() {
  const Time began = std::exchange(lap_began_, now());
  return lap_began_ - began;
}

}  // namespace troupe::actors
