#include "actors/coordinator/gauges.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace troupe::actors {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

struct Gauges::Series {
  prometheus::Registry registry;

  Family<Counter>& counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  Family<Gauge>& gauges(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }

  Counter& steps = counters("troupe_steps_total", "Steps committed, replayed ones included.").Add({});
  Counter& samples = counters("troupe_samples_total", "Samples in those steps.").Add({});
  Counter& skipped = counters("troupe_skipped_steps_total", "Steps whose gradient was not finite.").Add({});
  Counter& recoveries = counters("troupe_recoveries_total", "Times that training went on after a failure.").Add({});
  Counter& checkpoints = counters("troupe_checkpoints_total", "Checkpoints written.").Add({});
  Counter& failed_checkpoints = counters("troupe_checkpoint_failures_total", "Checkpoints that failed.").Add({});
  Family<Counter>& worker_seconds = counters("troupe_worker_seconds_total", "Each worker's time, by phase.");
  Family<Counter>& vote_seconds = counters("troupe_vote_seconds_total", "Each worker's wait from votes to commits.");
  Gauge& step = gauges("troupe_step", "The last step in the log.").Add({});
  Gauge& workers = gauges("troupe_workers", "Workers in the job.").Add({});
  Family<Gauge>& micro_batches = gauges("troupe_worker_micro_batches", "Each worker's share of a step.");
  Gauge& last_step_time = gauges("troupe_last_step_timestamp_seconds", "When the last step ended.").Add({});
  Family<Gauge>& loss = gauges("troupe_loss", "The mean loss of the last step, and of the last evaluation.");
  Histogram& step_duration = prometheus::BuildHistogram()
                                 .Name("troupe_step_duration_seconds")
                                 .Help("How long steps take.")
                                 .Register(registry)
                                 .Add({}, Histogram::BucketBoundaries{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                                                      0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60});
  Gauge* train_loss = nullptr;  ///< There is none before the first step.
  std::map<Slot, Gauge*> shares;
};

Gauges::Gauges() : series_(std::make_unique<Series>()) {}

Gauges::~Gauges() = default;

void Gauges::stepped(const StepRecord& record, std::int64_t samples) {
  series_->steps.Increment();
  series_->samples.Increment(static_cast<double>(samples));
  if (record.result.skipped) series_->skipped.Increment();
  series_->step.Set(static_cast<double>(record.step.number));
  series_->last_step_time.Set(record.time);
  series_->step_duration.Observe(to_seconds(record.duration));
  if (series_->train_loss == nullptr) {
    series_->train_loss = &series_->loss.Add({{"split", "train"}}, record.result.loss);
  }
  series_->train_loss->Set(record.result.loss);
}

void Gauges::evaluated(const Evaluation& evaluation) {
  const double loss = evaluation.scores.at("loss");
  series_->loss.Add({{"split", "valid"}}, loss).Set(loss);
}

void Gauges::began(Step step, bool recovered) {
  series_->step.Set(static_cast<double>(step.number));
  if (recovered) series_->recoveries.Increment();
}

void Gauges::workers(const Roster& roster) { series_->workers.Set(static_cast<double>(roster.workers.size())); }

void Gauges::dealt(const Dealt& dealt) {
  std::map<Slot, Gauge*> absent = std::exchange(series_->shares, {});
  for (const auto& [slot, count] : dealt.shares) {
    Gauge& share = series_->micro_batches.Add({{"slot", std::to_string(slot.number)}});
    share.Set(static_cast<double>(count));
    series_->shares[slot] = &share;
    absent.erase(slot);
  }
  for (const auto& [slot, share] : absent) series_->micro_batches.Remove(share);
}

void Gauges::spent(const Spent& spent) {
  const auto& [data, compute, reduce, wait, vote] = spent.times;
  const std::string slot = std::to_string(spent.slot.number);
  series_->vote_seconds.Add({{"slot", slot}}).Increment(to_seconds(vote));
  for (const auto& [phase, time] :
       {std::pair("data", data), {"compute", compute}, {"reduce", reduce}, {"wait", wait}}) {
    series_->worker_seconds.Add({{"slot", slot}, {"phase", phase}}).Increment(to_seconds(time));
  }
}

void Gauges::saved(bool succeeded) { (succeeded ? series_->checkpoints : series_->failed_checkpoints).Increment(); }

std::string Gauges::scrape() const { return prometheus::TextSerializer().Serialize(series_->registry.Collect()); }

}  // namespace troupe::actors
