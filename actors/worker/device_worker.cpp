#include "actors/worker/device_worker.hpp"

#include <algorithm>

#include "actors/worker/shard_moves.hpp"
#include "troupe/train/acting.hpp"

namespace troupe::actors {

// Joining

void DeviceWorker::on(const Welcome& welcome) {
  if (!state_) prepare(welcome);
  if (!welcome_.run.empty() && (welcome.run != welcome_.run || welcome.job != welcome_.job)) {
    return finish({Outcome::Code::outdated, "the coordinator has come back with another job"});
  }
  welcome_ = welcome;
  const Outline& outline = loaded_.workload->outline();
  Ready ready{.admission = welcome.admission,
              .data = outline.data_fingerprint,
              .arithmetic = options_.arithmetic,
              .threads = options_.device.kind == Device::Kind::cpu ? threads_ : 0,
              .frozen = outline.frozen_fingerprint,
              .sharding = loaded_.job.train.sharding,
              .reason = loaded_.reason,
              .capacity = loaded_.capacity};
  for (const Range shard : state_->shards()) ready.shards.push_back(shard.size());
  options_.learner.send(std::move(ready));
}

void DeviceWorker::prepare(const Welcome& welcome) {
  loaded_ = options_.load(welcome);
  schedule_.emplace(loaded_.job, loaded_.workload->outline());
  const int usual_threads = loaded_.job.train.exact ? std::max(welcome.threads, 1) : options_.fair_threads;
  threads_ = options_.threads > 0 ? options_.threads : usual_threads;
  const int buffers = buffers_needed(schedule_->timeline(), loaded_.job.train);
  state_.emplace(*loaded_.workload, loaded_.job,
                 ReplicaOptions{.device = options_.device,
                                .threads = threads_,
                                .buffers = buffers,
                                .data_threads = options_.threads > 0 ? options_.threads : options_.fair_threads,
                                .progress = progress(),
                                .may_break_off = [this] { break_off_if_halted(); }});
  lap();
}

void DeviceWorker::on(const Disconnected& /*disconnected*/) {
  collect_results(0);
  unreported_.clear();
  if (orders_ && orders_->reader) options_.client.send(EndOfBatches{orders_->form.checkpoint});
  orders_.reset();
}

// A new generation

void DeviceWorker::on(const Halting& halting) {
  on(Disconnected{});
  const Generation generation = halting.halt.generation;
  orders_.emplace(generation, CollectiveQueue(generation, options_.aggregator));
  const auto unlogged = std::ranges::upper_bound(records_, halting.halt.logged, {}, &StepRecord::step);
  options_.learner.send(options_.stats->take_account());
  options_.learner.send(Halted{.generation = generation,
                               .holding = state_->holding(),
                               .voted = state_->voted(),
                               .uniform = state_->uniform(),
                               .records = {unlogged, records_.end()},
                               .address = halting.address,
                               .rendezvous = halting.rendezvous});
}

void DeviceWorker::on(const Form& form) {
  if (!in(form.generation)) return;
  orders_->form = form;
  orders_->aborts = options_.stats->aborts();
  orders_->stage = Stage::installing;
}

void DeviceWorker::on(const Cleared& cleared) {
  if (!in(cleared.generation)) return;
  const Form& form = orders_->form;
  catch_up(form.version);
  if (state_->holding().version != form.version) records_.clear();
  work([&] {
    state_->enter(form);
    if (form.source == Form::Source::seed) state_->initialize(progress());
  });
  if (form.fetched.empty()) return receive_shards();
  orders_->reader.emplace(form, *state_, welcome_.deadlines, options_.client);
}

void DeviceWorker::catch_up(Version version) {
  work([&] {
    if (const auto record = state_->catch_up(version)) remember(*record);
  });
}

void DeviceWorker::on(const Fetched& fetched) {
  if (!in(fetched.generation)) return;
  bool last = false;
  work([&] { last = orders_->reader->take(fetched.batch); });
  if (!last) return;
  orders_->reader.reset();
  receive_shards();
}

void DeviceWorker::receive_shards() {
  work([&] {
    move_shards(orders_->form, *state_, loaded_.workload->outline(), orders_->queue, [this] { installed(); });
  });
}

void DeviceWorker::installed() {
  orders_->steps.emplace(schedule_->timeline(), loaded_.job.train, orders_->form, *state_, orders_->queue);
  orders_->stage = Stage::between_steps;
  if (!use_average(false)) gather_weights();
  wake();
}

void DeviceWorker::on(const Communicated& communicated) {
  if (!in(communicated.generation)) return;
  orders_->queue.note_finished();
  options_.stats->note_progress();
  if (orders_->queue.go_on()) wake();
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
  if (evaluate.portions.begin == 0 && !loaded_.workload->outline().prompts.empty()) orders_->prompts = Prompts::owed;
  if (loaded_.job.train.sharding.strategy == Job::Strategy::fully_sharded) {
    orders_->idle_rounds = evaluate.rounds - schedule_->micro_batches_in(evaluate.portions);
  }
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
    try {
      if (orders_ && advance()) wake();
    } catch (const ExperienceError& error) {
      constexpr std::size_t longest_cause = 2000;
      give_up();
      options_.learner.send(Faulted{orders_->generation, std::string(error.what()).substr(0, longest_cause),
                                    state_->holding().shards != state_->owned()});
    } catch (const Interruption&) {
      give_up();
    }
  });
}

void DeviceWorker::break_off_if_halted() const {
  options_.stats->note_progress();
  if (options_.stats->aborts() != orders_.value().aborts) throw Interruption();
}

void DeviceWorker::give_up() {
  options_.stats->set_working(false);
  orders_->stage = Stage::halted;
  report();
}

/// Does the next piece of work, if there is one.
bool DeviceWorker::advance() {
  if (orders_->queue.waits()) return orders_->queue.go_on();
  const Stage stage = orders_->stage;
  const bool free = stage == Stage::between_steps;
  if (free && done() == schedule_->last_step() && !std::exchange(orders_->has_given_last_account, true)) {
    options_.learner.send(options_.stats->take_account());
  }
  if (free && orders_->reassign) {
    reassign();
  } else if (orders_->snapshot && orders_->snapshot->after <= done() && (free || stage == Stage::halted)) {
    take_snapshot();
  } else if (free && orders_->prompts != Prompts::answered) {
    if (!use_average(true)) answer_prompts();
  } else if (free && orders_->portions.size() > 0) {
    if (!use_average(true)) evaluate();
  } else if (free && done() < orders_->last) {
    if (!use_average(false)) begin_step();
  } else if (stage == Stage::acting) {
    act();
  } else if (stage == Stage::computing) {
    compute();
  } else {
    report();
    return false;
  }
  return true;
}

void DeviceWorker::reassign() {
  const auto assignment = std::make_shared<Assignment>(std::exchange(orders_->reassign, {})->assignment);
  assignment->runs.resize(orders_->form.size);
  orders_->queue.add({.queue = [assignment](collective::Communicator& peers) {
    peers.broadcast(std::as_writable_bytes(std::span(assignment->runs)), 0);
  }});
  orders_->queue.then([this, assignment] { orders_->steps->reassign(*assignment, done()); });
}

void DeviceWorker::take_snapshot() {
  report();
  const Snapshot order = *std::exchange(orders_->snapshot, {});
  catch_up(order.version);
  Snapped snapped{orders_->generation, done()};
  work([&] {
    if (!order.shards.empty()) upload_shards(order, *state_, welcome_.deadlines, options_.client, progress());
    if (orders_->stage == Stage::halted || orders_->form.size > 1)
      snapped.digests = state_->digests(state_->holding().shards);
  });
  options_.learner.send(std::move(snapped));
}

/// The answers go with the first portion, so they are made again whenever the evaluation is.
void DeviceWorker::answer_prompts() {
  work({Activity::evaluate, done()}, [&] {
    const bool afresh = std::exchange(orders_->prompts, Prompts::begun) == Prompts::owed;
    if (auto answers = replica().answer_prompts(afresh)) {
      orders_->tally.answers = std::move(*answers);
      orders_->prompts = Prompts::answered;
    }
  });
}

/// The idle rounds come first, so that each worker's last answer comes after its last collective, as a vote must.
void DeviceWorker::evaluate() {
  const bool idles = orders_->idle_rounds > 0;
  if (!idles && orders_->portions.begin >= schedule_->portions()) return report_portion();
  orders_->idle_rounds -= idles ? 1 : 0;
  const std::vector<Range> micro_batches =
      idles ? std::vector<Range>() : schedule_->micro_batches_of(orders_->portions.begin);
  const Range samples = idles ? Range() : micro_batches.at(orders_->tallied);
  const auto add = [this, idles, count = micro_batches.size()](const Tally& tally) {
    orders_->tally += tally;
    if (!idles && ++orders_->tallied == count) report_portion();
  };
  const Span what{Activity::evaluate, done()};
  if (!orders_->steps->in_rounds()) return void(work(what, [&] { add(replica().evaluate(samples)); }));
  work(what, [&] { state_->ownership()->begin_evaluation(samples); });
  run_pass(what, [add](const Ownership::PassResult& result, Duration /*busy*/) { add(result.tally); });
}

void DeviceWorker::report_portion() {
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

Duration DeviceWorker::work(const Span& what, const std::function<void()>& job) {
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
  if (!traced) return total;
  stats.trace(what, began, lap_began_);
  if (data > Duration()) stats.trace({Activity::data, what.step}, began, began + data);
  return total;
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
