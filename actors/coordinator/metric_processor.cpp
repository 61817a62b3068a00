#include "actors/coordinator/metric_processor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "monitoring/peak_flops.hpp"
#include "troupe/core/error.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;
using State = Status::State;

/// About two million steps.
constexpr std::size_t max_unwritten_log = std::size_t{256} << 20;

/// Some 60 MB of trace, and fewer than the reporter's mailbox holds.
constexpr std::size_t max_spans = 500'000;

constexpr std::array<std::string_view, 3> change_names{"joined", "left", "lost"};

std::string describe_skip(const StepRecord& record) {
  std::string where = "the sum of its micro-batches";
  if (!record.culprits.empty()) {
    const Culprit& first = record.culprits.front();
    where = fmt::format("micro-batch {} on worker {}", first.micro_batch, first.slot.number);
  }
  return fmt::format("step {} was skipped: the gradient of {} is not finite", record.step.number, where);
}

}  // namespace

MetricProcessor::MetricProcessor(Mailbox& mailbox, const Run& run, Options options)
    : Actor(mailbox),
      run_(run),
      options_(std::move(options)),
      log_(environment().disk(), run.folder.log()),
      status_{.step = run.log.step,
              .last_step = run.schedule.last_step(),
              .pid = environment().pid(),
              .coordinator = options_.coordinator,
              .metrics = options_.metrics},
      progress_(run.schedule.last_step(), run.workload->outline().figures),
      best_(run.best),
      train_damage_(run.workload->outline().train_samples),
      valid_damage_(run.workload->outline().valid_samples) {
  {
    const auto start = board();
    start->name = run.folder.name();
    start->figure_names = run.workload->outline().figures;
    start->starts = run.record.starts;
    start->began = start->saved_at = environment().unix_time();
    start->saved = run.checkpoints.newest;
  }
  mark("started", run.record.starts == 1 ? "the job started" : "the job was started again");
  recall_mistakes();
  flush_log();
  write_status();
  later([this] {  // On this actor's thread, while the workers load.
    const SampleWork work = run_.workload->work(run_.job);
    board()->work = work;
  });
  every(1s, [this] {
    if (log_.unwritten_bytes() > 0) flush_log();
    write_status();
  });
  every(100ms, [this] {
    const SampleWork work = board()->work;
    if (const auto line = progress_.line(work, peak_flops_)) {
      board()->speed = progress_.speed();
      console().progress(*line);
    }
    tolerate([&] {
      if (environment().disk().size(run_.folder.stop_request())) options_.learner.send(Stop{"stopped on request"});
    });
  });
}

void MetricProcessor::on(const StateChanged& changed) {
  if (std::exchange(status_.state, changed.state) == changed.state) return;
  if (changed.state == State::waiting) console().say(fmt::format("step {}: waiting for workers", status_.step.number));
  if (changed.state == State::stopping) console().say(fmt::format("step {}: stopping", status_.step.number));
  write_status();
}

void MetricProcessor::on(const Began& began) {
  if (began.step < status_.step) {
    const std::string line =
        fmt::format("going back from step {} to step {}, {}", status_.step.number, began.step.number, began.origin);
    console().warn(line);
    log_.rewind(began.step);
    best_.rewind(began.step);
    board()->log = log_.extent();  // Before the file changes under the reporter.
    status_.step = began.step;
    mark("rewound", line);
    flush_log();
  } else if (began.step > status_.step) {
    console().warn(fmt::format("the log lacks steps {} to {}", status_.step.number + 1, began.step.number));
  } else if (!begun_ && began.step > Step()) {
    console().say(fmt::format("resuming at step {}, {}", began.step.number, began.origin));
  }
  if (!began.exposure.empty()) console().warn(fmt::format("step {}: {}", began.step.number, began.exposure));
  begun_ = true;
  status_.step = began.step;
  board()->began_at(began.step, began.recovered);
  on(StateChanged{State::training});
}

void MetricProcessor::on(const Assigned& assigned) {
  board()->assigned(assigned.shares);
  if (!assigned.by_speed) {
    if (std::exchange(assignment_, assigned.description) != assigned.description) console().say(assigned.description);
  } else if (now() >= next_word_on_speed_) {
    const auto [fewest, most] =
        std::ranges::minmax(assigned.shares, {}, [](const auto& share) { return share.second; });
    console().say(fmt::format("step {}: {}, assigned by speed: from {} for worker {} to {} for worker {}",
                              status_.step.number, assigned.description, fewest.second, fewest.first.number,
                              most.second, most.first.number));
    next_word_on_speed_ = now() + 1min;
  }
}

void MetricProcessor::on(const Stepped& stepped) {
  const Timeline& timeline = run_.schedule.timeline();
  for (const StepRecord& record : stepped.records) {
    log_.add_step(record, timeline, run_.workload->outline().figures);
    board()->stepped(record, record.samples(timeline));
    progress_.stepped(record, record.samples(timeline));
    status_.step = record.step;
    if (record.result.skipped) console().warn(describe_skip(record));
    note_damage(train_damage_, timeline.samples(record.step), record.damaged);
  }
  for (const auto& [slot, lag] : stepped.lags) board()->lagged(slot, lag);
  flush_log();
}

void MetricProcessor::on(const Tallies& tallies) {
  Tally all;
  for (const Tally& portion : tallies.portions) all += portion;
  note_damage(valid_damage_, all.samples + std::ssize(all.damaged), all.damaged);
  const Evaluation evaluation{tallies.step, run_.workload->report(all)};
  const std::vector<std::string>& prompts = run_.workload->outline().prompts;
  std::vector<run::Reply> replies;
  for (std::size_t i = 0; i < std::min(prompts.size(), all.answers.size()); ++i) {
    replies.push_back({prompts[i], all.answers[i]});
  }
  keep_mistakes(evaluation, all);  // First, since an evaluation that is in the log is not made again.
  log_.add_evaluation(evaluation, all.samples, environment().unix_time(), run_.workload->tables(all), replies);
  flush_log();
  options_.learner.send(evaluation);
  board()->evaluated(evaluation.scores, run_.workload->outline());

  std::string line =
      fmt::format("step {}: on {} {}", tallies.step.number, all.samples, run_.workload->outline().held_out);
  for (const Outline::Metric& metric : run_.workload->outline().metrics) {
    line += fmt::format(", {} {:.4f}", metric.name, evaluation.scores.at(metric.name));
  }
  console().say(line);
  // In quotes and on one line, so that no answer can pass for a message of ours.
  for (const auto& [prompt, answer] : replies) console().say(fmt::format("  {:?} -> {:?}", prompt, answer));
  if (replies.size() < prompts.size() && !std::exchange(has_missed_prompts_, true)) {
    console().warn("eval.prompts are left out, since under fully_sharded no worker holds the whole model");
  }
}

void MetricProcessor::on(const Roster& roster) {
  status_.workers = roster.workers;
  if (!roster.workers.empty()) peak_flops_ = peak_flops(roster.devices);  // The last steps may be shown after all left.
  if (std::exchange(status_due_, true)) return;
  later([this] {  // Once for all who come or go together.
    status_due_ = false;
    write_status();
  });
}

void MetricProcessor::on(const MembersChanged& changed) {
  const bool has_joined = changed.change == MembersChanged::Change::joined;
  const double started = board()->began;
  log_.add_members(status_.step, changed.time, changed.workers, changed.reason,
                   change_names.at(static_cast<std::size_t>(changed.change)), started,
                   has_joined ? std::optional(changed.newcomer.slot) : std::nullopt);
  if (has_joined) board()->joined(changed.newcomer);
  flush_log();
  const std::string line = fmt::format("step {}: {}", status_.step.number, changed.reason);
  changed.change == MembersChanged::Change::lost ? console().warn(line) : console().say(line);
}

void MetricProcessor::on(Spent spent) {
  board()->spent(spent.slot, spent.account, std::move(spent.vitals));
  std::vector<Span>& spans = spent.account.spans;
  if (spans.empty() || spans_ > max_spans) return;
  spans_ += spans.size();
  if (spans_ > max_spans) {
    console().warn(fmt::format("the trace is full, and ends at step {}", spans.back().step.number));
  }
  options_.reporter.send(Traced{spent.slot, std::move(spans)});
}

void MetricProcessor::on(Publish publish) {
  try {
    log_.sync();
  } catch (const Error& error) {
    publish.fault = error.what();
  }
  options_.checkpointer.send(std::move(publish));
}

void MetricProcessor::on(const SaveDelayed& delayed) {
  status_.message = fmt::format("the job cannot save: {}; it keeps its state, and tries again for {:g} s",
                                delayed.fault, to_seconds(run_.deadlines().patience));
  console().warn(fmt::format("step {}: {}", status_.step.number, status_.message));
  next_disk_warning_ = now() + run_.deadlines().patience;  // Training does not go on.
  ++board()->failed_checkpoints;
  mark("unsaved", status_.message);
  write_status();
  marked_unsaved_ = true;
  tolerate([&] { environment().disk().write(run_.folder.unsaved_mark(), 0, {}); });
}

void MetricProcessor::on(const SaveEnded& ended) {
  status_.message.clear();
  if (ended.fault.empty() && std::exchange(marked_unsaved_, false)) {
    tolerate([&] { environment().disk().remove(run_.folder.unsaved_mark()); });
  }
  if (ended.fault.empty()) return board()->checkpointed(ended.inventory.newest, environment().unix_time());
  ++board()->failed_checkpoints;
  const std::string line = "a checkpoint could not be saved: " + ended.fault;
  console().warn(fmt::format("step {}: {}", status_.step.number, line));
  mark("unsaved", line);
}

void MetricProcessor::on(Outcome outcome) {
  status_.state = outcome.code == Outcome::Code::finished  ? State::finished
                  : outcome.code == Outcome::Code::stopped ? State::stopped
                                                           : State::failed;
  if (status_.state == State::failed && begun_) {
    outcome.message = fmt::format("after step {}: {}", status_.step.number, outcome.message);
  }
  status_.message = outcome.message;
  status_.workers.clear();
  tolerate([&] { log_.sync(); });
  board()->log = log_.extent();
  write_status(Disk::Survives::machine);
  finish(std::move(outcome));
}

void MetricProcessor::mark(std::string kind, std::string text) {
  add_mark(board()->marks, {std::move(kind), status_.step, environment().unix_time(), std::move(text)});
}

void MetricProcessor::note_damage(DamageCount& count, std::int64_t tried, std::span<const SampleFault> damaged) {
  for (const std::string& warning : count.add(tried, damaged)) console().warn(warning);
  if (const auto reason = count.excess()) options_.learner.send(Stop{*reason});
}

void MetricProcessor::recall_mistakes() {
  tolerate([&] {
    Disk& disk = environment().disk();
    if (!disk.size(run_.folder.mistakes())) return;
    const auto text = std::make_shared<std::string>(text_of(disk.read_all(run_.folder.mistakes())));
    if (are_mistakes(*text)) board()->mistakes = text;
  });
}

/// Those of the model that the run would end with now: under early stopping the best, and else the latest.
void MetricProcessor::keep_mistakes(const Evaluation& evaluation, const Tally& tally) {
  best_.count(evaluation);
  const bool is_beaten = run_.job.eval.stopping && best_.best() && best_.best()->step != evaluation.step;
  if (tally.confusions.empty() || (is_beaten && board()->mistakes)) return;
  const auto text = std::make_shared<std::string>(describe_mistakes(evaluation.step, tally, options_.naming));
  board()->mistakes = text;
  tolerate([&] { environment().disk().replace(run_.folder.mistakes(), bytes_of(*text), Disk::Survives::process); });
}

void MetricProcessor::flush_log() {
  if (log_.unwritten_bytes() > max_unwritten_log) return log_.flush();
  tolerate([&] { log_.flush(); });
  board()->log = log_.extent();
}

void MetricProcessor::write_status(Disk::Survives survives) {
  board()->status = status_;
  tolerate([&] { environment().disk().replace(run_.folder.status(), bytes_of(status_.to_json()), survives); });
}

void MetricProcessor::tolerate(const std::function<void()>& writing) {
  try {
    writing();
  } catch (const Error& error) {
    if (now() < next_disk_warning_ || environment().disk().has_lost_folder()) return;
    console().warn(fmt::format("{}; training goes on", error.what()));
    next_disk_warning_ = now() + 1min;
  }
}

}  // namespace troupe::actors
